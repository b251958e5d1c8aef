"""Tensors, their specs and strided views, and integer arithmetic."""
