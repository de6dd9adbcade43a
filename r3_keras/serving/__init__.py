"""Prediction, recommendation and the model folder, in NumPy alone."""
