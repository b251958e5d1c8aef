"""Groups of invocations that cooperate on one output. reduce/thread_group.glsl is the shader's side."""

from typing import NamedTuple

from glbackend.core.integer_math import ceil_div
from glbackend.shader.params import Param


class ThreadGroups(NamedTuple):
    """The division of a workgroup into thread groups. All fields are powers of two; only the first is compiled in."""

    local_size: int
    size: int = 1  # lanes in a thread group
    interleave: int = 1  # thread groups whose lanes alternate, so that their loads of adjacent data coalesce

    def count_workgroups(self, thread_group_count: int) -> int:
        return ceil_div(thread_group_count * self.size, self.local_size)

    def get_params(self) -> dict[str, Param]:
        return {"thread_group_shift": self.size.bit_length() - 1, "interleave_shift": self.interleave.bit_length() - 1}


#: For a software renderer, where shared memory is slow. Small workgroups spread even a few outputs over its CPU cores.
SINGLE_LANE_GROUPS = ThreadGroups(16)
