"""Softmax and standardisation in float64."""

import numpy as np


def compute_softmax(x, axis):
    with np.errstate(invalid="ignore", over="ignore"):
        terms = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return (terms / terms.sum(axis, keepdims=True)).astype(x.dtype)


def standardize(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)
