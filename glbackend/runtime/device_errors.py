"""Device-side errors: out-of-range indices, which only a shader can detect.

Each replay that validates indices gets an error flag of its own. The `ErrorCheck` for that flag is attached to every
allocation that the replay writes, and from there to everything computed from them. A download raises the errors that
are attached to its tensors, and no others.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.gl.memory import Allocation
from glbackend.gl.transfers import DownloadPairs, TransferBatch, Transfers

_INDEX_LIMIT = 2**31 - 128  # shaders saturate 64-bit indices to this magnitude: see indexing/indices.glsl
_MAX_PENDING_CHECKS = 128  # bounds the flag buffers and the checks on one tensor, in a loop that never reads back

type ErrorChecks = frozenset[ErrorCheck]
NO_CHECKS: ErrorChecks = frozenset()


class ErrorCheck:
    """The error flag of one replay. `flag` is None once `values` holds its final contents."""

    __slots__ = ("batch", "flag", "serial", "values")

    def __init__(self, flag: Allocation, serial: int) -> None:
        self.flag: Allocation | None = flag
        self.serial = serial
        self.batch: TransferBatch | None = None  # the download that fills `values`, once it has started
        # The operator's code, or 0; the index; and the minimum and maximum valid index.
        self.values: NDArray[np.int32] = np.zeros(4, np.int32)

    @property
    def has_failed(self) -> bool:
        return self.flag is None and bool(self.values[0])


class DeviceErrorTracker:
    """Owns a backend's error flags. Use it inside the context scope."""

    def __init__(self, transfers: Transfers, upload: Callable[[NDArray[np.int32]], Tensor]) -> None:
        self._transfers, self._upload = transfers, upload
        self._operator_names: list[str] = []
        self._pending: dict[ErrorCheck, None] = {}
        self._zeroed_flags: list[Allocation] = []
        self._last_failed: ErrorCheck | None = None
        self.check_count = 0
        self.is_active = False  # whether any allocation may carry a check that has not passed
        # What dispatches declare as their error flag. Each replay binds its own flag instead.
        self.flag_placeholder: Tensor | None = None

    def declare_flag(self, operator_name: str) -> tuple[Tensor, int]:
        """Return the tensor that a dispatch declares as its error flag, and the nonzero code of `operator_name`."""
        if self.flag_placeholder is None:
            self.flag_placeholder = self._upload(np.zeros(4, np.int32))
        if operator_name not in self._operator_names:
            self._operator_names.append(operator_name)
        return self.flag_placeholder, self._operator_names.index(operator_name) + 1

    def begin_check(self) -> ErrorCheck:
        """Return a check with a zeroed flag, for a replay that is about to run."""
        if len(self._pending) >= _MAX_PENDING_CHECKS:
            self._resolve_checks(list(self._pending))
        flag = self._zeroed_flags.pop() if self._zeroed_flags else self._upload(np.zeros(4, np.int32)).allocation
        check = ErrorCheck(flag, self.check_count)
        self.check_count += 1
        self.is_active = True
        self._pending[check] = None
        return check

    def get_checks_since(self, check_count: int) -> ErrorChecks:
        """Return the pending or failed checks that began after `self.check_count` had the value `check_count`."""
        if check_count == self.check_count:
            return NO_CHECKS
        return frozenset(
            [check for check in (*self._pending, self._last_failed) if check and check.serial >= check_count]
        )

    def attach_checks(self, allocations: Iterable[Allocation], checks: ErrorChecks) -> None:
        """Add `checks` to written `allocations`. They keep their own, since a write may be partial.

        An application reads its external objects without a download, so for those the errors are raised now.
        """
        has_external = False
        for allocation in allocations:
            if allocation.external:
                has_external = True
            else:
                allocation.error_checks = collect_checks([allocation], checks) if allocation.error_checks else checks
        if has_external:
            self.raise_errors(checks)

    def download(self, pairs: DownloadPairs, checks: Iterable[ErrorCheck]) -> TransferBatch:
        """Start one download of `pairs` and of the flags of `checks` that no earlier download covers."""
        flags = {check: (check.flag, check.values) for check in checks if check.flag and check.batch is None}
        batch = self._transfers.download([*pairs, *flags.values()])
        for check in flags:
            check.batch = batch
        return batch

    def raise_errors(self, checks: Collection[ErrorCheck]) -> None:
        """Wait for the flags of `checks`, and raise `InvalidArgumentError` for the earliest one that is set."""
        self._resolve_checks(checks)
        if failed := [check for check in checks if check.has_failed]:
            code, index, minimum, maximum = min(failed, key=attrgetter("serial")).values.tolist()
            message = format_index_error(f"beyond {index}" if abs(index) == _INDEX_LIMIT else index, minimum, maximum)
            raise InvalidArgumentError(f"{self._operator_names[code - 1]}: {message}")

    @contextlib.contextmanager
    def raise_on_exit(self) -> Iterator[None]:
        """Raise the errors of the block's replays when it ends. For results that are cached, such as constants."""
        check_count = self.check_count
        yield
        self.raise_errors(self.get_checks_since(check_count))

    def _resolve_checks(self, checks: Collection[ErrorCheck]) -> None:
        if any(check.batch is None for check in checks):
            self.download([], checks)
        for check in checks:
            if (flag := check.flag) is not None:
                assert check.batch is not None
                self._transfers.wait_for_batch(check.batch)
                if check.values[0] and (self._last_failed is None or check.serial > self._last_failed.serial):
                    self._last_failed = check
                self._pending.pop(check, None)
                check.flag = None
                if not check.values[0]:
                    self._zeroed_flags.append(flag)
        self.is_active = bool(self._pending or self._last_failed)


def collect_checks(allocations: Iterable[Allocation], extra_checks: ErrorChecks = NO_CHECKS) -> ErrorChecks:
    """Return the checks on `allocations` and in `extra_checks` that are pending, or else the earliest that failed."""
    checks = extra_checks.union(*set(map(attrgetter("error_checks"), allocations)))
    if failed := [check for check in checks if check.has_failed]:
        return frozenset([min(failed, key=attrgetter("serial"))])
    return frozenset([check for check in checks if check.flag is not None])


def format_index_error(index: object, minimum: int, maximum: int) -> str:
    return f"index {index} is out of range: it must be from {minimum} to {maximum}"
