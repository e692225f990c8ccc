"""From prepared rows to a result: what is measured, how it is tallied, and the jobs."""
