"""The list model, which answers "what next?". `method` trains it, and `recommender` serves it."""
