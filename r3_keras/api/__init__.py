"""The public functions. As reviews, each takes a path, a DataFrame or `read`'s result."""
