"""R3+, which answers "how many stars?" by exact solves."""
