"""Flattening of nested arguments and results into their leaves and a hashable `TreeSpec`."""

import dataclasses
import enum
from collections.abc import Hashable, Iterator
from types import EllipsisType, MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from glbackend.core.tensor import Tensor
from glbackend.eager.scalar import Scalar
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.execution import Execution

#: None for a tensor or an array. Otherwise a node kind, a type, and the kind's data.
type TreeSpec = tuple[int, type, Any, Any] | None
_SCALAR, _CONSTANT, _OBJECT, _SEQUENCE, _DICT, _RECORD, _SET, _SLICE = range(8)

#: The instance attribute that holds an object's compiled methods.
METHOD_CACHE_ATTRIBUTE = "_glbackend_compiled_methods"

_EXACT_TYPES = frozenset([NoneType, EllipsisType, bool, int, str, bytes])
_NANS: dict[Hashable, Any] = {}  # one object for each NaN, since tuples compare NaNs equal only by identity


def make_value_key(value: Any) -> tuple[type, Hashable] | None:
    """Return a key that is equal only for interchangeable immutable values, or None for any other value."""
    value_type = type(value)
    if value_type in _EXACT_TYPES:
        return value_type, value
    # Equality would merge 0.0 with −0.0, and never match a NaN.
    if value_type in (float, complex, range):
        return value_type, repr(value)
    if issubclass(value_type, np.number | np.bool_):
        return value_type, value.tobytes()
    return None


def flatten_tree(value: Any, leaves: list[Any]) -> TreeSpec:
    """Append the tensors, arrays and `Scalar`s in `value` to `leaves`, and return the structure around them."""
    if isinstance(value, (Tensor, np.ndarray)):  # a union would be built anew in each call
        leaves.append(value)
        return None
    value_type = type(value)
    if isinstance(value, (tuple, list)):
        for item in value:
            if type(item) is not Tensor:
                break
        else:  # the arguments of most calls
            leaves += value
            return _SEQUENCE, value_type, None, (None,) * len(value)
        return _SEQUENCE, value_type, None, tuple([flatten_tree(item, leaves) for item in value])
    if (key := make_value_key(value)) is not None:
        return _CONSTANT, value_type, value if value == value else _NANS.setdefault(key, value), key
    if isinstance(value, Scalar):
        leaves.append(value)
        return _SCALAR, value.number_type, None, None
    if isinstance(value, dict):
        keys = tuple([key if type(key) is str else flatten_tree(key, leaves) for key in value])
        return _DICT, dict, keys, tuple([flatten_tree(item, leaves) for item in value.values()])
    if isinstance(value, slice):
        return _SLICE, slice, None, tuple([flatten_tree(x, leaves) for x in (value.start, value.stop, value.step)])
    if isinstance(value, (set, frozenset)):
        return _SET, value_type, None, tuple([flatten_tree(item, leaves) for item in value])
    is_record = dataclasses.is_dataclass(value_type) or isinstance(value, SimpleNamespace)
    if is_record and not isinstance(value, enum.Enum):
        fields = _get_fields(value)
        return _RECORD, value_type, tuple(fields), tuple([flatten_tree(item, leaves) for item in fields.values()])
    try:
        hash(value)
    except TypeError:
        raise _make_unsupported_error(value) from None
    return _OBJECT, value_type, value, None


def unflatten_tree(spec: TreeSpec, leaves: Iterator[Any]) -> Any:
    if spec is None or spec[0] == _SCALAR:
        return next(leaves)
    kind, value_type, data, children = spec
    if kind in (_CONSTANT, _OBJECT):
        return data
    if kind == _DICT:
        data = [key if type(key) is str else unflatten_tree(key, leaves) for key in data]
    items = [unflatten_tree(child, leaves) for child in children]
    if kind == _DICT:
        return dict(zip(data, items, strict=True))
    if kind == _SLICE:
        return slice(*items)
    if kind == _RECORD:
        record: Any = (SimpleNamespace if issubclass(value_type, SimpleNamespace) else object).__new__(value_type)
        for name, item in zip(data, items, strict=True):
            object.__setattr__(record, name, item)
        return record
    return getattr(value_type, "_make", value_type)(items)


def collect_argument_objects(spec: TreeSpec) -> Iterator[Any]:
    """Yield the objects and classes in an argument tree whose state `spec` does not describe, and so needs guards.

    Raise for data that is compared by identity: a change to it could not be detected reliably.
    """
    if spec is None or spec[0] in (_SCALAR, _CONSTANT):
        return
    kind, value_type, data, children = spec
    if kind == _OBJECT:
        is_code = callable(data) or isinstance(data, ModuleType | Execution)
        if not (is_code or isinstance(data, enum.Enum) or value_type.__eq__ is not object.__eq__):  # type: ignore[comparison-overlap]
            raise _make_unsupported_error(data)
        yield data
        return
    yield value_type
    for child in (*children, *(key for key in data if type(key) is not str)) if kind == _DICT else children:
        yield from collect_argument_objects(child)


def _get_fields(record: Any) -> dict[str, Any]:
    fields = dict(getattr(record, "__dict__", {}))
    fields.pop(METHOD_CACHE_ATTRIBUTE, None)
    for owner in type(record).__mro__:
        if "__slots__" in vars(owner):
            slots = [name for name, member in vars(owner).items() if isinstance(member, MemberDescriptorType)]
            fields.update({name: getattr(record, name) for name in slots if hasattr(record, name)})
    return fields


def _make_unsupported_error(value: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"a compiled function cannot take or return a {type(value).__name__}, which cannot be compared by value; "
        "use a dataclass, a tuple or a dict, or capture the object"
    )
