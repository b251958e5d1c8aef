"""Support checks for attributes that name a mode."""

from collections.abc import Callable, Collection, Mapping
from typing import Any


def restrict_attributes(**supported_values: Collection[str]) -> Callable[[Mapping[str, Any]], str | None]:
    """Return a `check_support` function that reports the first attribute with an unsupported value."""

    def check_support(attributes: Mapping[str, Any]) -> str | None:
        for name, values in supported_values.items():
            if name in attributes and attributes[name] not in values:
                return f"{name} {attributes[name]!r}"
        return None

    return check_support
