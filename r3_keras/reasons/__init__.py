"""Reasons for a prediction or a list."""
