"""Model folders, checkpoints, locks, downloads and CSV."""
