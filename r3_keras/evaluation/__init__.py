"""Metrics, intervals, early stopping, and tables and plots of results."""
