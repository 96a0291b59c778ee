"""Hyperparameter search: scorers, thresholds, and a diagnosis of fit."""
