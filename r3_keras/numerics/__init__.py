"""Array helpers, ridge solves, top-k, threads and the link."""
