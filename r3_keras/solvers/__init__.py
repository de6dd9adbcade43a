"""Batched ridge solves, and the priors that feed them."""
