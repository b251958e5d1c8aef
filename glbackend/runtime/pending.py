"""Results that the device is still working on."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from glbackend.core.tensor import Tensor
from glbackend.errors import OutOfMemoryError
from glbackend.gl.queue import Queue
from glbackend.gl.transfers import Transfers
from glbackend.runtime.device_errors import NO_CHECKS, DeviceErrorTracker, ErrorChecks, collect_checks
from glbackend.runtime.host_pool import HostPool

_WAIT_INTERVAL_NS = 500_000  # other threads get the context between intervals


class Download:
    """Fills `arrays` from contiguous tensors, and reads their error flags too. Use it inside the context scope."""

    __slots__ = ("_error_checks", "_tracker", "arrays", "batch", "queue", "transfers")

    def __init__(
        self,
        queue: Queue,
        transfers: Transfers,
        tracker: DeviceErrorTracker,
        host_pool: HostPool,
        tensors: Sequence[Tensor],
        error_checks: ErrorChecks,
    ) -> None:
        self.queue, self.transfers, self._tracker = queue, transfers, tracker
        try:
            self.arrays = [host_pool.allocate(x.shape, x.dtype) for x in tensors]
        except MemoryError as error:
            raise OutOfMemoryError(f"the host ran out of memory for the downloaded arrays ({error})") from error
        pairs = [(x.allocation, array) for x, array in zip(tensors, self.arrays, strict=True) if array.size]
        if tracker.is_active:
            self._error_checks = collect_checks([x.allocation for x in tensors], error_checks)
            self.batch = tracker.download(pairs, self._error_checks)
        else:
            self._error_checks, self.batch = NO_CHECKS, transfers.download(pairs)

    def finish(self) -> None:
        self.transfers.wait_for_batch(self.batch)
        self.raise_errors()

    def raise_errors(self) -> None:
        if self._error_checks:
            self.queue.context.call(self._tracker.raise_errors, self._error_checks)


class Pending:
    """The results of `session.submit` or `backend.read_async`. They can be collected in any order, or never."""

    def __init__(self, download: Download, results: list[Any]) -> None:
        self._download, self._results = download, results
        download.queue.flush()

    def done(self) -> bool:
        """Poll the download.

        Returns:
            Whether `result` would return at once.
        """
        return self._wait_for_download(0)

    def result(self, timeout: float | None = None) -> list[Any]:
        """Wait for the results, without holding the GIL. It can be called again.

        Args:
            timeout: The maximum wait in seconds, or None for no limit.

        Returns:
            The results.

        Raises:
            TimeoutError: They were not ready after `timeout` seconds.
            InvalidArgumentError: They derive from an out-of-range index.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._wait_for_download(_WAIT_INTERVAL_NS):
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"the results were not ready after {timeout} s")
            time.sleep(0)
        self._download.raise_errors()
        return self._results

    def _wait_for_download(self, timeout_ns: int) -> bool:
        download = self._download
        return download.batch.done or download.queue.context.call(
            download.transfers.wait_for_batch, download.batch, timeout_ns
        )
