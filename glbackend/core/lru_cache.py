"""A cache that evicts its least recently used entry."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class LRUCache[Value]:
    """Holds up to `capacity` values, none of them None. It is not thread-safe: use it inside the context scope."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Value] = OrderedDict()
        # It does not update the order of use, so it needs no lock.
        self.get_if_present: Callable[[Hashable], Value | None] = self._entries.get

    def get_or_create(self, key: Hashable, create: Callable[[], Value]) -> Value:
        """Return the value of `key`, after storing `create()` on a miss."""
        value = self._entries.get(key)
        if value is not None:
            self._entries.move_to_end(key)
            return value
        value = self._entries[key] = create()
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)
        return value

    def clear(self) -> None:
        self._entries.clear()

    def __len__(self) -> int:
        return len(self._entries)
