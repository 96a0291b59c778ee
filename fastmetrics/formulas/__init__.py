"""Formulas: each takes a state and a metric's options, checks the options, and gives the value.

A state may carry leading axes (groups, resamples, thresholds), which the value then has too.
"""
