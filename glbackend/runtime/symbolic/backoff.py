"""Limits the time that is spent on symbolic recordings that no later shape reuses."""

_MAX_CONSECUTIVE_MISSES = 7
_FORCED_MISS_WEIGHT = 2


class Backoff:
    """After several consecutive misses, the intervals between recordings double. Other misses are planned concretely.

    The owner sets `miss_count` to 0 on a hit.
    """

    __slots__ = ("miss_count",)

    def __init__(self) -> None:
        self.miss_count = 0

    def add_miss(self) -> bool:
        """Return whether to record for this miss."""
        self.miss_count += 1
        return self.miss_count <= _MAX_CONSECUTIVE_MISSES or self.miss_count.bit_count() == 1

    def add_forced_recording(self) -> None:
        """Count a recording that failed on symbols, or that forced a value and so serves one size."""
        self.miss_count += _FORCED_MISS_WEIGHT
