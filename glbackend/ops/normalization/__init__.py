"""Softmax and the normalisation operators."""
