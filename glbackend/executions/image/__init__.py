"""Resizing, grid sampling, RoI pooling and the other kernels of vision models."""
