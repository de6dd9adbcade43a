"""The central types, IDs, hold-outs and the generated sample."""
