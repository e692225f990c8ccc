"""Watching new batches for proof that a stored result, or a limit, no longer holds."""
