"""Nodes and weights for the convolution patterns that are fused."""

import numpy as np

from tests.support.helpers import (
    make_node,
    make_random_array,
)


def select_schedule(index=0):
    def select(schedules):
        schedules = list(filter(None, schedules))
        return schedules[index % len(schedules)]

    return select


def make_weights(rng, dtype=np.float32, **shapes):
    return {
        name: make_random_array(rng, shape, dtype) / dtype(np.prod(shape[1:]) ** 0.5) for name, shape in shapes.items()
    }


def make_pointwise_depthwise(rng, inputs, channels, kernel, biases=True, dtype=np.float32, **attributes):
    nodes = [
        make_node("Conv", "x w0 b0" if biases else "x w0", "e"),
        make_node("Sigmoid", "e", "a"),  # nonzero at 0, so the padding must be applied after it
        make_node("Conv", "a w1 b1" if biases else "a w1", "d", group=channels, **attributes),
        make_node("HardSwish", "d"),
    ]
    shapes = {"w0": (channels, inputs, *[1] * len(kernel)), "w1": (channels, 1, *kernel)}
    return nodes, make_weights(rng, dtype, **shapes, b0=(channels,), b1=(channels,))


def make_squeeze_excitation(rng, channels, hidden_count, rank, mean="GlobalAveragePool", gate_count=None):
    nodes = [
        make_node("ReduceMean", "x axes", "m") if mean == "ReduceMean" else make_node(mean, "x", "m"),
        make_node("Conv", "m w0 b0", "h"),
        make_node("Softplus", "h", "a"),
        make_node("Conv", "a w1", "g"),
        make_node("HardSigmoid", "g", "s"),
        make_node("Mul", "s x", "p"),
        make_node("Add", "x p"),
    ]
    ones = [1] * (rank - 2)
    constants = make_weights(
        rng, w0=(hidden_count, channels, *ones), b0=(hidden_count,), w1=(gate_count or channels, hidden_count, *ones)
    )
    return nodes, {**constants, "axes": np.arange(-1, 1 - rank, -1)}
