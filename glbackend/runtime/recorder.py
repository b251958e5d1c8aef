"""The interface through which executions declare their dispatches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.core.spec import FLOAT32, TensorSpec, validate_dtype
from glbackend.core.strided_view import StridedView, is_viewable_as
from glbackend.core.symbolic.values import apply_function, decide, find_table, specialize
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.gl.dispatch import Dispatch
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import choose_access
from glbackend.shader.kernel import ShaderVariant, read_body
from glbackend.shader.params import Param, pack_params
from glbackend.shader.source import is_packaged
from glbackend.shader.tuning import Tuning

_MAX_GRID_ROWS = 65535  # of a folded grid; every driver allows this many

type StepBody = Callable[[Recorder, list[Any]], Sequence[Tensor]]


class Recordable(Protocol):
    """What a recorder needs of an `Execution`."""

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]: ...

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None: ...

    def record(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], has_dynamic_shapes: bool
    ) -> list[Dispatch]: ...


class Recorder:
    """Collects dispatches. Nothing runs during recording, and the tensors that it creates have no data.

    `has_dynamic_shapes` says that sizes may change in every run. Kernels then choose among few programs.
    """

    def __init__(self, backend: Runtime, has_dynamic_shapes: bool = False) -> None:
        self.backend, self.has_dynamic_shapes = backend, has_dynamic_shapes
        self.dispatches: list[Dispatch] = []
        self._choices: tuple[str, ...] = ()  # those made so far, while a model is tuned

    def choose[Candidate](self, family: str, key: object, candidates: Sequence[Candidate]) -> Candidate:
        """Select one of several equivalent configurations, which `glbackend tune` can time. Choices may nest.

        Args:
            family: The name of this kind of choice.
            key: What the candidates' speed depends on, such as shapes and dtypes.
            candidates: The configurations, the likeliest best first. All must support this case and give the same
                result. Like `key`, they are numbers, strings and tuples, or have the same `repr` in every process.

        Returns:
            The best candidate on file for `family` and `key` on this device, or else the first.
        """
        tuning = self.backend.tuning
        if not tuning.has_entries(family):
            return candidates[0]
        if find_table((key, *candidates)):
            return candidates[decide(_choose_index, tuning, family, key, tuple(candidates))]
        chosen, name = tuning.choose(family, key, candidates)
        if name:
            self._choices += (name,)
        return chosen

    def choose_lazily[Candidate](
        self, family: str, key: object, default: Candidate, rank: Callable[..., Sequence[Candidate]], *arguments: object
    ) -> Candidate:
        """Like `choose`, among `default` and `rank(*arguments)`. It calls `rank` only if `family` is tuned."""
        tuning = self.backend.tuning
        if not tuning.has_entries(family):
            return default
        if not find_table((key, arguments)):
            return self.choose(family, key, _list_candidates(default, rank, arguments))
        chosen: Candidate = decide(_choose_ranked, tuning, family, key, default, rank, arguments)
        return chosen

    def round_to_bucket(self, size: int) -> int:
        """Return the size for which to choose kernels: with dynamic shapes, the next 2ⁿ or 3 · 2ⁿ."""
        bucket: int = apply_function(_round_to_bucket, size, minimum=0) if self.has_dynamic_shapes else size
        return bucket

    def record_step(self, key: Hashable, body: StepBody, operands: Sequence[Any], label: str = "") -> list[Tensor]:
        """Record `body(recorder, operands)`, which `key` identifies. A symbolic plan keeps variants of each step."""
        return list(body(self, list(operands)))

    def dispatch(
        self,
        shader: str | Path,
        *,
        writes: Mapping[str, Tensor],
        reads: Mapping[str, Tensor] = {},
        defines: Mapping[str, object] = {},
        params: Mapping[str, Param] = {},
        snippets: Mapping[str, str] = {},
        threads: int | None = None,
        groups: int | None = None,
        local_size: int = 256,
        flops: int = 0,
    ) -> None:
        """Declare one run of a compute shader.

        Args:
            shader: The `Path` of a GLSL file. A string names one of glbackend's own files.
            writes: The tensors that the shader writes, and may read, by the names of their accessors.
            reads: The tensors that it only reads.
            defines: Preprocessor definitions. Each new value compiles a program.
            params: Uniforms, which can vary without compiling: `int`, `float`, `Divisor`, or a list of one of those.
            snippets: The GLSL text for each `#include <name>`.
            threads: The number of invocations.
            groups: The number of whole workgroups, in place of `threads`. A shader that calls `barrier()` needs it.
            local_size: The number of invocations in a workgroup.
            flops: The floating-point operation count, for profiles.

        Raises:
            InvalidArgumentError: The file cannot be read, a name or a parameter is invalid, or both or neither of
                `threads` and `groups` are given.
            UnsupportedError: The dispatch is past a limit of the device.
        """
        size = threads if groups is None else groups
        if size is None or (threads is not None and groups is not None):
            raise InvalidArgumentError(
                f"a dispatch takes either threads or groups, but got threads={threads} and groups={groups}"
            )
        if size == 0:
            return
        if isinstance(size, np.integer):
            size = int(size)
        device = self.backend.device
        group_count = ceil_div(size, local_size) if groups is None else size
        if group_count > device.max_groups * _MAX_GRID_ROWS:
            raise UnsupportedError(
                f"a dispatch needs {group_count:,} workgroups, more than the {device.max_groups * _MAX_GRID_ROWS:,} "
                f"that {device.name} can run"
            )
        signature, data = pack_params({"grid_size": size, **params})
        accesses = [choose_access(name, tensor, False, device) for name, tensor in reads.items()]
        accesses += [choose_access(name, tensor, True, device) for name, tensor in writes.items()]
        variant = ShaderVariant(
            shader, tuple(defines.items()), tuple(snippets.items()), tuple(accesses), signature, local_size,
            per_thread=groups is None, folded=group_count > device.max_groups,
            user_body=None if is_packaged(shader) else read_body(shader, snippets),
        )  # fmt: skip
        if type(data) is not bytes:
            variant = variant._replace(defines=specialize(variant.defines), local_size=specialize(local_size))
        allocations = tuple([tensor.allocation for tensor in (*reads.values(), *writes.values())])
        self._append_dispatches(
            [Dispatch(self.backend.get_kernel(variant), allocations, data, group_count, flops=flops)]
        )

    def _append_dispatches(self, dispatches: list[Dispatch]) -> None:
        if self._choices:
            dispatches = [dispatch._replace(choices=self._choices + dispatch.choices) for dispatch in dispatches]
        self.dispatches += dispatches

    def scratch(self, shape: Sequence[int] | TensorSpec, dtype: DTypeLike = FLOAT32) -> Tensor:
        """Create a temporary tensor, which lives from its first use in a run to its last.

        Args:
            shape: Its shape, or its whole `TensorSpec`.
            dtype: Its data type, unless `shape` is a `TensorSpec`.

        Returns:
            A virtual tensor with undefined contents.
        """
        spec = shape if isinstance(shape, TensorSpec) else TensorSpec(tuple(shape), validate_dtype(dtype))
        return make_virtual_tensor(self.backend, spec)

    def constant(self, array: ArrayLike) -> Tensor:
        """Upload an array once.

        Args:
            array: The data.

        Returns:
            A tensor that lives as long as the dispatches that use it.
        """
        return self.backend.tensor(array)

    def apply(self, execution: Recordable, *inputs: Tensor) -> Tensor:
        """Record another execution that has one output.

        Args:
            execution: The execution, such as a `GLReduce`.
            *inputs: Its inputs.

        Returns:
            Its output, as a temporary tensor.
        """
        (output,) = self.apply_all(execution, inputs)
        return output

    def apply_all(
        self, execution: Recordable, inputs: Sequence[Tensor], outputs: Sequence[Tensor] | None = None
    ) -> list[Tensor]:
        """Record `execution` into `outputs`, or else into new temporary tensors, and return the outputs."""
        if outputs is None:
            if (views := execution.get_output_views(inputs)) is not None:
                return views
            outputs = [self.scratch(spec) for spec in execution.output_specs([tensor.spec for tensor in inputs])]
        self._append_dispatches(execution.record(inputs, outputs, self.has_dynamic_shapes))
        return list(outputs)

    def copy(self, source: StridedView | Tensor, target: Tensor) -> None:
        """Copy bit for bit between any strides, storages and packings."""
        self.backend.record_copy(
            self, StridedView.from_tensor(source) if isinstance(source, Tensor) else source, target
        )

    def convert(self, source: StridedView | Tensor, spec: TensorSpec | None = None) -> Tensor:
        """Return `source` under `spec`, or else in a contiguous buffer: as a view if possible, otherwise as a copy."""
        spec = spec or TensorSpec(source.shape, (source if isinstance(source, Tensor) else source.tensor).dtype)
        if isinstance(source, Tensor):
            if source.spec == spec:
                return source
            source = StridedView.from_tensor(source)
        if is_viewable_as(source, spec):
            return source.tensor.view(spec)
        target = self.scratch(spec)
        self.copy(source, target)
        return target

    def reshape(self, tensor: Tensor, *shape: int) -> Tensor:
        """Return a view of `tensor` with `shape`, after unpacking it if it is packed."""
        return (tensor if tensor.packing == 1 else self.convert(tensor)).view_with_shape(*shape)


def _choose_index(tuning: Tuning, family: str, key: object, candidates: Sequence[Any]) -> int:
    return candidates.index(tuning.choose(family, key, candidates)[0])


def _choose_ranked(
    tuning: Tuning, family: str, key: object, default: Any, rank: Callable[..., Any], arguments: Any
) -> Any:
    return tuning.choose(family, key, _list_candidates(default, rank, arguments))[0]


def _list_candidates[Candidate](default: Candidate, rank: Callable[..., Any], arguments: Any) -> list[Candidate]:
    return list(dict.fromkeys([default, *rank(*arguments)]))


@functools.lru_cache(maxsize=4096)
def _round_to_bucket(size: int) -> int:
    return round_up(size, 1 << max(0, size.bit_length() - 2))
