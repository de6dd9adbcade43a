"""A model in other systems' formats."""
