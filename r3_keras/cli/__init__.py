"""The `r3` command: each module parses, calls the API and prints."""
