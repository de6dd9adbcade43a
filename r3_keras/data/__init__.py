"""Data types, splits and the generated sample."""
