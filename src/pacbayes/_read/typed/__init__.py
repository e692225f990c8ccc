"""Formats whose cells carry types: Parquet, workbooks, JSON and NumPy arrays."""
