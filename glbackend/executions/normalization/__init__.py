"""Softmax and the normalisations: statistics along some axes, then an expression of each element and those."""
