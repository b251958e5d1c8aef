"""The geometry of sliding windows, for convolution and pooling."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, maximum
from glbackend.core.spec import Shape
from glbackend.core.symbolic.values import cache_concrete_calls
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.shader.params import Divisor, Param

_AUTO_PAD_MODES = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    """A sliding window over an input of known size. Each field has one entry for each spatial axis.

    Tuning files store the fields in this order.
    """

    input: Shape
    output: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    pads_before: Shape
    pads_after: Shape

    @property
    def tap_count(self) -> int:
        return math.prod(self.kernel)

    @property
    def is_pointwise(self) -> bool:
        return self.tap_count == 1 == max(self.strides) and not any(self.pads_before + self.pads_after)

    def get_defines(self) -> dict[str, object]:
        """Return the defines of lib/window.glsl."""
        return {"VOLUME": len(self.input) == 3}

    def get_kernel_defines(self) -> dict[str, object]:
        """Return the kernel size as defines, for shaders that unroll their loops over the taps."""
        return dict(zip(("KERNEL_X", "KERNEL_Y", "KERNEL_Z"), to_xyz(self.kernel, 1), strict=True))

    def get_params(self) -> dict[str, Param]:
        """Return the uniforms of lib/window.glsl."""
        return {
            "input_size": to_xyz(self.input, 1),
            "input_pixels": math.prod(self.input),
            "output_size": [Divisor(size) for size in to_xyz(self.output, 1)],
            "strides": to_xyz(self.strides, 1),
            "dilations": to_xyz(self.dilations, 1),
            "pads": to_xyz(self.pads_before, 0),
        }


class WindowOptions(NamedTuple):
    """The size-independent parameters of a window. `pads` lists every axis's start, then every axis's end."""

    strides: Sequence[int] | None = None
    pads: Sequence[int] | None = None
    dilations: Sequence[int] | None = None
    auto_pad: str = "NOTSET"
    ceil_mode: bool = False

    def resolve_window(self, input_size: Shape, kernel_shape: Sequence[int]) -> Window:
        """Validate the options, fill in their defaults, and compute the padding and output size for `input_size`."""
        sequences = tuple(self.strides or ()), tuple(self.pads or ()), tuple(self.dilations or ())
        options = WindowOptions(*sequences, self.auto_pad, self.ceil_mode)
        return _resolve_window(options, input_size, tuple(kernel_shape))


def make_window_options(
    strides: Iterable[int] | None,
    pads: Iterable[int] | None,
    dilations: Iterable[int] | None,
    auto_pad: str,
    ceil_mode: bool = False,
) -> WindowOptions:
    """Copy a caller's arguments and validate their types. Lengths and ranges are validated once the rank is known."""
    _check_auto_pad(auto_pad)
    sequences = to_int_tuple("strides", strides), to_int_tuple("pads", pads), to_int_tuple("dilations", dilations)
    return WindowOptions(*sequences, auto_pad, bool(ceil_mode))


def to_int_tuple(name: str, values: Iterable[int] | None) -> Shape:
    """Return the argument `name` as a tuple of integers, which is empty for None."""
    try:
        return () if values is None else tuple(map(operator.index, values))
    except TypeError:
        raise InvalidArgumentError(f"{name} must be a sequence of integers, got {values!r}") from None


def to_xyz(values: Sequence[int], default: int) -> list[int]:
    """Return spatial values in the shaders' order, last axis first, padded to three with `default`."""
    return [*reversed(values), *[default] * (3 - len(values))]


def validate_axis_values(name: str, values: Sequence[int], length: int, minimum: int) -> Shape:
    """Return the argument `name` as a tuple, if it has `length` values of at least `minimum`."""
    if len(values) != length or min(values, default=minimum) < minimum:
        raise InvalidArgumentError(f"{name} must have {length} values of at least {minimum}, got {list(values)}")
    return tuple(map(int, values))


def _check_auto_pad(auto_pad: str) -> None:
    if auto_pad not in _AUTO_PAD_MODES:
        raise InvalidArgumentError(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, got {auto_pad!r}")


@cache_concrete_calls(64)  # an execution resolves its window several times for each shape
def _resolve_window(options: WindowOptions, input_size: Shape, kernel: Shape) -> Window:
    rank = len(input_size)
    if rank > 3:
        raise UnsupportedError(f"windows have at most 3 spatial axes, got {rank}")
    _check_auto_pad(options.auto_pad)
    kernel = validate_axis_values("kernel_shape", kernel, rank, 1)
    strides = validate_axis_values("strides", options.strides or (1,) * rank, rank, 1)
    dilations = validate_axis_values("dilations", options.dilations or (1,) * rank, rank, 1)
    explicit_pads = options.pads if options.auto_pad != "VALID" else None
    pads = validate_axis_values("pads", explicit_pads or (0,) * 2 * rank, 2 * rank, 0)
    axes = []
    for axis, (size, stride) in enumerate(zip(input_size, strides, strict=True)):
        extent = (kernel[axis] - 1) * dilations[axis] + 1
        before, after = pads[axis], pads[rank + axis]
        if options.auto_pad.startswith("SAME"):
            total = maximum(0, (ceil_div(size, stride) - 1) * stride + extent - size)
            before = total // 2 if options.auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        max_start = size + before + after - extent
        count = max_start // stride + 1
        if options.ceil_mode:  # adds a last, partial window, unless it would start in the padding
            count = ceil_div(max_start, stride) + 1
            if count > 1 and (count - 1) * stride >= size + before:
                count -= 1
        if count < 1 and size:
            raise InvalidArgumentError(
                f"a window of extent {extent} does not fit an axis of size {size} with pads {before} and {after}"
            )
        axes.append((max(count, 0), before, after))
    output_size, pads_before, pads_after = zip(*axes, strict=True)
    return Window(input_size, output_size, kernel, strides, dilations, pads_before, pads_after)
