"""Reductions over any axes of a tensor in any layout."""
