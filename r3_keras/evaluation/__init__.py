"""Metrics, intervals, early stopping and the choice among fits."""
