"""Gathers, scatters, padding, and the operators that generate a tensor from a few scalars."""
