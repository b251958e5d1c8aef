"""Differentiable sampling of 2-D textures and cube maps."""
