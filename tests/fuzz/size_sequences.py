"""Random sequences of axis sizes, with one size for each run, that cross the limits at which plans differ."""

import math

import numpy as np

_LIMITS = {*(2**k for k in range(11)), *(3 * 2**k for k in range(9)), 20, 28, 36, 100, 160, 224}
_BOUNDARY_SIZES = np.array(sorted({limit + offset for limit in _LIMITS for offset in (-1, 0, 1)} - {0}))


def draw_size(rng, max_size, low_size=1):
    """Return a size of at most `max_size`: usually at or next to a bucket or alignment limit."""
    sizes = _BOUNDARY_SIZES[(max_size >= _BOUNDARY_SIZES) & (low_size <= _BOUNDARY_SIZES)]
    return int(rng.choice(sizes) if sizes.size and rng.random() < 0.85 else rng.integers(low_size, max_size + 1))


def draw_size_sequence(rng, run_count, max_size, other_sequences=()):
    """Return `run_count` sizes, which may equal or depend on one of `other_sequences` in some or all of the runs."""
    sizes = [draw_size(rng, max_size) for _ in range(run_count)]
    match rng.integers(6):
        case 0:  # capacities grow and then are reused
            sizes = sorted(sizes[::2]) + sorted(sizes[1::2], reverse=True)
        case 1:  # a walk across one limit
            sizes = [max(1, sizes[0] + int(offset)) for offset in rng.integers(-2, 3, run_count)]
        case 2:  # an assumption of alignment holds until a later run
            step, aligned_count = int(rng.choice([2, 4, 4, 8, 32])), rng.integers(2, run_count - 2)
            sizes[:aligned_count] = [-(-size // step) * step for size in sizes[:aligned_count]]
    for special_size, probability in ((1, 0.6), (0, 0.25)):
        if rng.random() < probability:
            sizes[rng.integers(run_count)] = special_size
    prefix_length = rng.integers(2, run_count - 2)
    if other_sequences and rng.random() < 0.5:
        other = other_sequences[rng.integers(len(other_sequences))]
        match rng.integers(5):
            case 0:
                return other
            case 1:
                factor, offset = rng.integers(1, 3), rng.integers(-1, 2)
                return [max(0, int(factor * size + offset)) for size in other]
            case 2:
                return [rng.choice(pair).item() for pair in zip(sizes, other, strict=True)]
        sizes[:prefix_length] = other[:prefix_length]  # two sizes that were always equal diverge
    elif rng.random() < 0.25:
        sizes[:prefix_length] = [sizes[0]] * prefix_length  # a size that was constant starts to vary
    return sizes


def limit_element_count(rng, axes, max_elements):
    """Return a shape for each run from the size sequences `axes`, with sizes reduced to fit `max_elements`.

    A constant sequence stays constant, and equal sizes of the other sequences stay equal.
    """
    axes = [list(sizes) for sizes in axes]
    static_axes = [sizes for sizes in axes if len(set(sizes)) == 1]
    dynamic_axes = [sizes for sizes in axes if len(set(sizes)) > 1]
    while math.prod(sizes[0] for sizes in static_axes) > max(1, max_elements // min(64, 6 ** len(dynamic_axes))):
        sizes = static_axes[rng.integers(len(static_axes))]
        sizes[:] = [(sizes[0] + 1) // 2] * len(sizes)
    for run in range(len(axes[0]) if dynamic_axes else 0):
        while math.prod(max(1, sizes[run]) for sizes in axes) > max_elements:
            old_size = int(rng.choice([sizes[run] for sizes in dynamic_axes if sizes[run] > 1]))
            new_size = draw_size(rng, old_size - 1, max(1, old_size // 3))
            for sizes in dynamic_axes:
                sizes[run] = new_size if sizes[run] == old_size else sizes[run]
    return list(zip(*axes, strict=True))
