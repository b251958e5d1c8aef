"""GPU time per dispatch, from timestamp queries."""

import contextlib
import ctypes
from collections.abc import Sequence

from glbackend.gl import api, state
from glbackend.gl.api import Call
from glbackend.gl.context import Context
from glbackend.gl.dispatch import Dispatch


class Profiler:
    """Times each dispatch while it is the queue's profiler. Timed dispatches do not overlap."""

    def __init__(self, context: Context) -> None:
        self._gl = context.gl
        self._has_query_buffer = "GL_ARB_query_buffer_object" in context.device.extensions
        self._queries: list[tuple[Dispatch, int, int]] = []

    def time_dispatch(self, dispatch: Dispatch, calls: Sequence[Call]) -> None:
        start = self._record_timestamp()
        self._make_calls(calls)
        self._queries.append((dispatch, start, self._record_timestamp()))

    def collect(self) -> list[tuple[Dispatch, float]]:
        """Wait for the dispatches timed so far, and return the seconds that each took."""
        queries, self._queries = self._queries, []
        # If a query buffer were bound, the results would be written to it.
        with state.bind_buffer(self._gl, api.QUERY_BUFFER, 0) if self._has_query_buffer else contextlib.nullcontext():
            return [
                (dispatch, (self._read_timestamp(end) - self._read_timestamp(start)) * 1e-9)
                for dispatch, start, end in queries
            ]

    def _make_calls(self, calls: Sequence[Call]) -> None:
        for function, arguments in calls:
            if function is not self._gl.Flush:  # the end timestamp would wait for the next flush
                function(*arguments)

    def _record_timestamp(self) -> int:
        query = self._gl.generate_object("Queries")
        self._gl.QueryCounter(query, api.TIMESTAMP)
        return query

    def _read_timestamp(self, query: int) -> int:
        nanoseconds = ctypes.c_uint64()
        self._gl.GetQueryObjectui64v(query, api.QUERY_RESULT, ctypes.byref(nanoseconds))
        self._gl.delete_object("Queries", query)
        return nanoseconds.value


class NodeProfiler(Profiler):
    """Times the dispatches of a node together, and reports the total for the first of them.

    Each timestamp between them would add several microseconds, and penalise kernels that use more dispatches.
    """

    _current_node: tuple[Dispatch, int] | None = None  # its first dispatch and start query

    def time_dispatch(self, dispatch: Dispatch, calls: Sequence[Call]) -> None:
        if self._current_node is None or self._current_node[0].label != dispatch.label:
            self._end_node()
            self._current_node = dispatch, self._record_timestamp()
        self._make_calls(calls)

    def collect(self) -> list[tuple[Dispatch, float]]:
        self._end_node()
        return super().collect()

    def _end_node(self) -> None:
        if self._current_node is not None:
            self._queries.append((*self._current_node, self._record_timestamp()))
            self._current_node = None
