"""The HTTP service: a thin layer over `Model`."""
