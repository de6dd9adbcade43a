"""Review files and DataFrames to checked tables."""
