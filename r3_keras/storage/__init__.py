"""Model folders, checkpoints, locks and downloads."""
