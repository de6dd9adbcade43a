"""`Model`: it holds the parts, answers requests, and is saved, loaded and migrated."""
