"""The record of one dispatch: a program, the allocations that it reads and writes, and its grid."""

from typing import Literal, NamedTuple

from glbackend.gl.memory import Allocation
from glbackend.gl.programs import Program

# An SSBO, a 2-D image, a buffer texture bound as an image, or an application's texture that is read or written.
BindingKind = Literal["buffer", "image", "buffer_texture", "external_sampler", "external_image"]
BufferOffset = tuple[Allocation, int]  # a buffer that has a resource, and a byte offset into it


class Binding(NamedTuple):
    """A binding point of a program."""

    operand_index: int  # into `Dispatch.allocations`
    kind: BindingKind
    unit: int
    image_format: str
    writes: bool
    name: str = ""  # of the tensor in the shader


class Kernel(NamedTuple):
    """A program and its binding points."""

    program: Program
    bindings: tuple[Binding, ...]
    read_count: int  # this many operands come first and are only read; the rest are written, and may be read too


class Dispatch(NamedTuple):
    """One launch of a kernel."""

    kernel: Kernel
    allocations: tuple[Allocation, ...]  # the operands
    uniform_data: bytes  # the contents of the shader's uniform block
    group_count: int
    label: str = ""  # the name of the graph node that it computes
    flops: int = 0  # set by kernels that may be compute-bound, such as GEMM
    choices: tuple[str, ...] = ()  # during autotuning, the tuning choices that led to it


def fold_grid(group_count: int, max_groups: int) -> tuple[int, int, int]:
    """Return a grid of at least `group_count` workgroups, whose width is at most `max_groups` and whose depth is 1.

    The shader's entry point skips the excess workgroups.
    """
    if group_count <= max_groups:
        return group_count, 1, 1
    row_count = -(-group_count // max_groups)
    return -(-group_count // row_count), row_count, 1
