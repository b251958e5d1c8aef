"""The operators of vision models."""
