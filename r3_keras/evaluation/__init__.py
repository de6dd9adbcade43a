"""Metrics, tuning and comparisons."""
