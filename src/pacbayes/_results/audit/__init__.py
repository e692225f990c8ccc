"""A table of claims that share one delta, with its requirements."""
