"""Padding and cropping."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glbackend.core.arguments import validate_choice, validate_integer
from glbackend.core.spec import TensorSpec, compute_strides
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.executions.strided.layout import is_channels_last
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param

PAD_MODES = ("constant", "edge", "reflect", "wrap")
# The modes in which padding an axis by n is the same as padding the merged inner axes by n times their size.
_MERGEABLE_MODES = ("constant", "wrap")


class _PadAxis(NamedTuple):
    size: int
    before: int = 0
    after: int = 0

    @property
    def padded_size(self) -> int:
        return self.size + self.before + self.after

    @property
    def cropped_size(self) -> int:
        """The size after only the negative pads are applied."""
        return max(0, self.size + min(0, self.before) + min(0, self.after))

    @property
    def is_unchanged(self) -> bool:
        return self.before == self.after == 0


class GLPad(Execution):
    """`numpy.pad`, bit for bit. The inputs are `[x]`, or `[x, value]` with a one-element tensor of the same dtype.

    Args:
        backend: The backend that owns the tensors.
        pads: A (before, after) pair for each axis. A negative count crops the axis, before any padding.
        mode: "constant", "edge", "reflect" or "wrap".
        value: The fill value of the mode "constant", converted to the dtype of `x`. A second input replaces it.

    Raises:
        InvalidArgumentError: If an argument is invalid, or if `pads` does not fit the shape of `x`.
    """

    any_layout = True

    def __init__(
        self, backend: Runtime, pads: Sequence[Sequence[int]], mode: str = "constant", value: float = 0
    ) -> None:
        super().__init__(backend)
        try:
            self.pads = [(validate_integer("pads", before), validate_integer("pads", after)) for before, after in pads]
        except (TypeError, ValueError, InvalidArgumentError):
            raise InvalidArgumentError(f"pads must be (before, after) pairs of integers, not {pads!r}") from None
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InvalidArgumentError(f"value must be a real number, not {value!r}")
        self.mode, self.value = validate_choice("mode", mode, PAD_MODES), value

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        if len(inputs) not in (1, 2):
            raise InvalidArgumentError(f"GLPad takes 1 or 2 inputs, not {len(inputs)}")
        x, value = inputs[0], inputs[-1]
        if len(inputs) == 2 and (value.size, value.dtype) != (1, x.dtype):
            raise InvalidArgumentError(f"value must be one {x.dtype} element, not {value}")
        if len(self.pads) != len(x.shape):
            raise InvalidArgumentError(f"pads {self.pads} must have one pair for each axis of shape {list(x.shape)}")
        axes = self._make_axes(x)
        spec = TensorSpec(tuple([axis.padded_size for axis in axes]), x.dtype)
        if any(size < 0 for size in spec.shape):
            raise InvalidArgumentError(f"pads {self.pads} crop more elements than shape {list(x.shape)} has")
        if self.mode != "constant" and spec.size and not all(axis.cropped_size for axis in axes):
            raise InvalidArgumentError(
                f"mode {self.mode!r} cannot pad an empty axis, which pads {self.pads} leave of shape {list(x.shape)}"
            )
        # A nonzero fill value would also be written to the padding lanes.
        has_fill = self.mode == "constant" and (len(inputs) == 2 or self.value)
        if is_channels_last(x) and axes[1].is_unchanged and (not has_fill or x.packing == x.shape[1]):
            return [spec.to_channels_last()]
        return [spec]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        x, (y,) = inputs[0], outputs
        (spec,) = self.output_specs([tensor.spec for tensor in inputs])
        axes = self._make_axes(x.spec)
        if spec.is_contiguous:
            x = self.convert(x)
        else:
            axes = [axes[0], *axes[2:], _PadAxis(x.packing)]
        result = y if y.spec == spec else self.scratch(spec)
        self._record_pad(x, result.view_as_stored(), self._merge_axes(axes), self._make_fill(inputs))
        if result is not y:
            self.copy(result, y)

    def _make_axes(self, x: TensorSpec) -> list[_PadAxis]:
        return [_PadAxis(size, *pair) for size, pair in zip(x.shape, self.pads, strict=True)]

    def _make_fill(self, inputs: Sequence[Tensor]) -> Tensor | None:
        if self.mode != "constant":
            return None
        if len(inputs) == 2:
            return inputs[1]
        return self.constant(np.array(self.value).astype(inputs[0].dtype)) if self.value else None

    def _merge_axes(self, axes: list[_PadAxis]) -> list[_PadAxis]:
        merged = axes[:1] or [_PadAxis(1)]
        for axis in axes[1:]:
            if axis.is_unchanged and (merged[-1].is_unchanged or self.mode in _MERGEABLE_MODES):
                merged[-1] = _PadAxis(*(count * axis.size for count in merged[-1]))
            else:
                merged.append(axis)
        return merged

    def _record_pad(self, x: Tensor, y: Tensor, axes: list[_PadAxis], fill: Tensor | None) -> None:
        """`axes` describes the stored order of `x` and `y`."""
        mode, strides = self.mode, compute_strides(tuple(axis.size for axis in axes))
        periods = [max(1, 2 * axis.cropped_size - 2 if mode == "reflect" else axis.cropped_size) for axis in axes]
        shifts = [-max(0, axis.before) for axis in axes]
        if mode in ("reflect", "wrap"):
            shifts = [shift % period for shift, period in zip(shifts, periods, strict=True)]
        params: dict[str, Param] = {
            "padded_sizes": [Divisor(axis.padded_size) for axis in axes],
            "cropped_sizes": [axis.cropped_size for axis in axes],
            "periods": list(map(Divisor, periods)),
            "shifts": shifts,
            "strides": strides,
            "offset": sum(max(0, -axis.before) * stride for axis, stride in zip(axes, strides, strict=True)),
        }
        is_aligned = all(count % 4 == 0 for count in axes[-1]) and (axes[-1].is_unchanged or mode in _MERGEABLE_MODES)
        record_lookup(
            self, "indexing/pad.comp", x, y, params,
            run_length=4 if is_aligned else 1, fallback=fill, defines={"RANK": len(axes), f"MODE_{mode.upper()}": True},
        )  # fmt: skip
