"""Model files: a fitted model as plain data, which any later release can read."""
