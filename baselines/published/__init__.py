"""Runs the user's own copies of the published programs."""
