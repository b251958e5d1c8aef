"""The affine colour conversion between a frame's stored values and a model's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import DType

_LUMA_WEIGHTS = (0.299, 0.587, 0.114, 0.0)
_OPAQUE_BLACK = np.array([0.0, 0.0, 0.0, 1.0])


class ColorTransform(NamedTuple):
    """A target pixel is `matrix @ source + offset`, or `fill` where there is no source pixel."""

    matrix: NDArray[np.float64]  # 4 × 4
    offset: NDArray[np.float64]
    fill: NDArray[np.float64]


def compute_channel_conversion(source: str, target: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the matrix and the offset that convert between two channel orders. A missing alpha is opaque."""
    to_rgba, from_rgba = np.zeros((4, 4)), np.zeros((4, 4))
    if source == "gray":
        to_rgba[:3, 0] = 1
    else:
        to_rgba[list(map("rgba".index, source)), range(len(source))] = 1
    if target == "gray":
        from_rgba[0] = _LUMA_WEIGHTS
    else:
        from_rgba[range(len(target)), list(map("rgba".index, target))] = 1
    return from_rgba @ to_rgba, from_rgba @ _OPAQUE_BLACK * (source not in ("rgba", "bgra"))


def get_white_level(dtype: DType) -> float:
    """Return the stored value of full intensity."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" else 1.0
