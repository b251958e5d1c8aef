"""Texture sampling and its gradients in NumPy: float32 coordinates and weights, float64 sums."""

import numpy as np

# For each face of a cube, the rows that take a direction to (a, b, m).
FACE_FRAMES = np.array(
    [
        [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ],
    np.float32,
)


def project_to_face(directions):
    """Return the face, u, v, and whether the direction is not zero."""
    axis = 2 - np.argmax(np.abs(directions)[:, ::-1], axis=1)
    face = 2 * axis + (directions[np.arange(len(axis)), axis] < 0)
    a, b, m = np.einsum("sij,sj->is", FACE_FRAMES[face], directions)
    divisor = np.where(m > 0, m, 1)
    return face, (a / divisor + 1) / 2, (b / divisor + 1) / 2, m > 0


def compute_level_taps(shape, coords, filter, border):
    """Return flat texel indices and weights, each [taps, samples]. Dropped taps have the index -1."""
    height, width = shape[-3:-1]
    points = coords.reshape(-1, coords.shape[-1])
    batch_index = np.repeat(np.arange(len(coords)), np.prod(coords.shape[1:3])) % shape[0]
    is_cube = len(shape) == 5
    face, u, v, valid = project_to_face(points[:, :3]) if is_cube else (0 * batch_index, *points.T, True)
    if filter == "nearest":
        i, j = (np.floor(p).astype(np.int64)[None] for p in (u * width, v * height))
        weights = np.ones(i.shape)
    else:
        x, y = u * width - 0.5, v * height - 0.5
        alpha, beta = x - np.floor(x), y - np.floor(y)
        i = np.floor(x).astype(np.int64) + np.array([[0], [1], [0], [1]])
        j = np.floor(y).astype(np.int64) + np.array([[0], [0], [1], [1]])
        weights = np.array([(1 - alpha) * (1 - beta), alpha * (1 - beta), (1 - alpha) * beta, alpha * beta], np.float64)
    is_outside_i, is_outside_j = (i < 0) | (i >= width), (j < 0) | (j >= height)
    face, is_kept = np.broadcast_to(face, i.shape).copy(), np.broadcast_to(valid, i.shape)
    if border == "zero":
        is_kept = is_kept & ~is_outside_i & ~is_outside_j
    elif border == "wrap":
        i, j = i % width, j % height
    elif border == "seamless" and filter == "linear":
        corner, edge = is_outside_i & is_outside_j, is_outside_i ^ is_outside_j
        weights = weights + (weights * corner).sum(0) / 3
        is_kept = is_kept & ~corner
        centres = np.stack([(2 * i[edge] + 1) / width - 1, (2 * j[edge] + 1) / width - 1, np.ones(edge.sum())], 1)
        face[edge], u, v, _ = project_to_face(np.einsum("sij,si->sj", FACE_FRAMES[face[edge]], centres))
        i[edge], j[edge] = np.floor(u * width), np.floor(v * width)
    layer = batch_index * 6 + face if is_cube else batch_index
    return np.where(is_kept, (layer * height + j.clip(0, height - 1)) * width + i.clip(0, width - 1), -1), weights


def iterate_level_taps(shape, coords, lod, filter, border):
    """Yield each level's shape, texel indices and weights."""
    shapes = [tuple(shape)]
    while lod is not None and shapes[-1][-3:-1] != (1, 1):
        *layers, height, width, channels = shapes[-1]
        shapes.append((*layers, max(1, height // 2), max(1, width // 2), channels))
    clamped_lod = 0 if lod is None else lod.astype(np.float64).reshape(-1).clip(0, len(shapes) - 1)
    coords = coords.astype(np.promote_types(coords.dtype, np.float32))
    for level, level_shape in enumerate(shapes):
        texels, weights = compute_level_taps(level_shape, coords, filter, border)
        level_weight = np.maximum(0, 1 - np.abs(clamped_lod - level))
        yield level_shape, np.where(level_weight > 0, texels, -1), weights * level_weight


def make_level_filter(size, level):
    """Return the matrix [level size, size] of repeated box filtering, each step on a grid that both sizes divide."""
    matrix = np.eye(size)
    for _ in range(level):
        new_size = max(1, len(matrix) // 2)
        matrix = matrix.repeat(new_size, 0).reshape(new_size, -1, size).mean(1)
    return matrix


def filter_axis(array, matrix, axis):
    """Apply `matrix` along `axis`. Zero weights are skipped, so that an infinity reaches only its own texels."""
    lines = np.moveaxis(array, axis, -1)
    with np.errstate(invalid="ignore"):
        return np.stack([lines[..., row > 0] @ row[row > 0] for row in matrix], axis)


def sample(texture, coords, lod=None, filter="linear", border="clamp"):
    channels = texture.shape[-1]
    total = 0
    for level, (_, texels, weights) in enumerate(iterate_level_taps(texture.shape, coords, lod, filter, border)):
        mipmap = texture.astype(np.float64)
        for axis in (-3, -2) if level else ():
            mipmap = filter_axis(mipmap, make_level_filter(texture.shape[axis], level), axis)
        values = mipmap.reshape(-1, channels)[texels]
        total = total + np.where(texels[..., None] < 0, 0, weights[..., None] * values).sum(0)
    return total.reshape(*coords.shape[:3], channels)


def sample_grad(dy, coords, texture_shape, lod=None, filter="linear", border="clamp"):
    total = np.zeros(texture_shape)
    for level, (shape, texels, weights) in enumerate(iterate_level_taps(texture_shape, coords, lod, filter, border)):
        is_kept = texels >= 0
        with np.errstate(invalid="ignore"):
            columns = [
                np.bincount(texels[is_kept], (weights * channel)[is_kept], np.prod(shape[:-1]))
                for channel in dy.reshape(-1, shape[-1]).T
            ]
        gradient = np.stack(columns, 1).reshape(shape)
        for axis in (-3, -2) if level else ():
            gradient = filter_axis(gradient, make_level_filter(texture_shape[axis], level).T, axis)
        total += gradient
    return total


def sample_coords_grad(dy, texture, coords, lod=None, filter="linear", border="clamp"):
    """Central differences in float64."""
    step = 1e-8
    columns = []
    for perturbation in step * np.eye(coords.shape[-1]):
        upper, lower = (sample(texture, coords + sign * perturbation, lod, filter, border) for sign in (1, -1))
        columns.append((dy * (upper - lower)).sum(-1) / (2 * step))
    return np.stack(columns, -1)
