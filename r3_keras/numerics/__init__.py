"""Array helpers, threads and the link."""
