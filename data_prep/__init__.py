"""The Amazon 2018 categories, prepared by the paper's protocol."""
