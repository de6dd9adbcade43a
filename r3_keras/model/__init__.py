"""Trained tables to answers, in NumPy alone."""
