"""Certificates for a fitted forest, from its out-of-bag rows."""
