"""Exact solves of the factor model, and what feeds them."""
