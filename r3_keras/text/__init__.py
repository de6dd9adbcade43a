"""Tokens, word vectors and review vectors."""
