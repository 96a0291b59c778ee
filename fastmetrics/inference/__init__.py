"""Uncertainty: intervals, comparisons and the bias-variance decomposition."""
