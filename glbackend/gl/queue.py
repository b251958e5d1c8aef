"""Tracks the work that is submitted to the GPU, and synchronises it with barriers and fences."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Protocol

from glbackend.errors import DriverError
from glbackend.gl import api
from glbackend.gl.api import Call
from glbackend.gl.context import Context
from glbackend.gl.dispatch import BufferOffset, Dispatch
from glbackend.gl.memory import Allocation, Resource

_WAIT_INTERVAL_NS = 100_000_000  # Python handles Ctrl-C only between waits
_MAX_TRACKED_RESOURCES = 64  # bounds the cost of hazard detection
NO_RESOURCES: Set[Resource] = frozenset()


class DispatchTimer(Protocol):
    """The interface of a profiler to command lists."""

    def time_dispatch(self, dispatch: Dispatch, calls: Sequence[Call]) -> None:
        """Make `calls`, which run `dispatch`, and measure their GPU time."""


class DispatchValidator(Protocol):
    """The interface of the validation mode to command lists."""

    def make_launch_instrumenter(
        self, dispatches: Sequence[Dispatch], buffer_offsets: Mapping[Allocation, BufferOffset]
    ) -> Callable[[int, Call], list[Call]]:
        """Return a function from a dispatch's index and its glDispatchCompute call to the calls that replace it."""


class Fence:
    """A sync object after the work submitted so far. It is deleted once `wait` finds it signalled."""

    __slots__ = ("_context", "_sync")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sync = context.gl.FenceSync(api.SYNC_GPU_COMMANDS_COMPLETE, 0)
        context.objects.add(self._release)

    def wait(self, timeout_ns: int | None = None) -> bool:
        """Wait without holding the GIL, and return whether the fence was signalled before the timeout."""
        gl = self._context.gl
        while self._sync:
            interval_ns = _WAIT_INTERVAL_NS if timeout_ns is None else timeout_ns
            status = gl.ClientWaitSync(self._sync, api.SYNC_FLUSH_COMMANDS, interval_ns)
            if status == api.WAIT_FAILED:
                raise DriverError(f"glClientWaitSync failed on {self._context.device.name}")
            if status != api.TIMEOUT_EXPIRED:
                self._context.objects.discard(self._release)
                self._release()
            elif timeout_ns is not None:
                return False
        return True

    def _release(self) -> None:
        sync, self._sync = self._sync, None
        self._context.gl.DeleteSync(sync)


class Queue:
    """Synchronises whole replays and transfers. A `CommandList` synchronises the dispatches within one replay."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.profiler: DispatchTimer | None = None
        self.validator: DispatchValidator | None = None
        self.has_external_resources = False  # whether any allocation may wrap an application's object
        self.submitted_count = 0  # of replays and transfers
        self.completed_count = 0  # how many of them a fence has shown to be complete
        self._gl = context.gl
        self._reads: Set[Resource] = NO_RESOURCES  # since the last barrier
        self._writes: Set[Resource] = NO_RESOURCES
        self._has_dispatched = False  # since the last full barrier

    def prepare_dispatches(self, reads: Set[Resource], writes: Set[Resource]) -> None:
        """Issue a barrier if the next dispatches have a hazard with earlier ones, and record their accesses."""
        is_independent = (
            self._writes.isdisjoint(reads) and self._writes.isdisjoint(writes) and self._reads.isdisjoint(writes)
        )
        if is_independent and len(self._reads) + len(self._writes) <= _MAX_TRACKED_RESOURCES:
            self._reads, self._writes = self._reads | reads, self._writes | writes
        else:
            self._gl.MemoryBarrier(api.STORAGE_BARRIER | api.IMAGE_ACCESS_BARRIER)
            self._reads, self._writes = reads, writes
        self._has_dispatched = True
        self.submitted_count += 1

    def prepare_transfer(self) -> None:
        """Make shader writes visible to every other kind of GL access."""
        if self._has_dispatched:
            self.issue_full_barrier()

    def issue_full_barrier(self) -> None:
        """Order all earlier memory accesses before all later ones, those of the application included."""
        self._gl.MemoryBarrier(api.ALL_BARRIERS)
        self._reads = self._writes = NO_RESOURCES
        self._has_dispatched = False

    def flush(self) -> None:
        """Start the queued work."""
        self._gl.Flush()

    def finish(self) -> None:
        """Wait for all queued work, without holding the GIL."""
        Fence(self.context).wait()
        self.completed_count = self.submitted_count
