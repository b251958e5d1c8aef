"""Turns a GLSL file, its tensors and its parameters into a kernel."""
