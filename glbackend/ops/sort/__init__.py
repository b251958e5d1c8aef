"""Operators that are computed with a sort."""
