"""Benchmarks: each feature beside its baseline, in one run."""
