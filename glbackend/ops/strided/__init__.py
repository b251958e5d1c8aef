"""Operators that read or change a shape, or that copy a tensor through strides."""
