"""Operators that are computed with a prefix scan."""
