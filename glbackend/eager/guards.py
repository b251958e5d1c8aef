"""Guards: the check that the Python state which a traced function can reach is still what it was.

The reachable state is found statically, from the names in the bytecode. It includes more than the function reads, which
can cost a trace but never gives a stale result.
"""

from __future__ import annotations

import array
import collections
import contextvars
import dis
import functools
import importlib.util
import itertools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from glbackend.core.tensor import Tensor
from glbackend.eager.pytree import METHOD_CACHE_ATTRIBUTE, make_value_key
from glbackend.runtime.views import get_base

_MISSING = object()
_LIBRARY_PACKAGES = sys.stdlib_module_names | {"numpy", "glbackend"}  # their own state is not guarded
_MAPPINGS = (dict, types.MappingProxyType, collections.UserDict, collections.ChainMap)
_MUTABLE_COLLECTIONS = (list, set, bytearray, collections.deque, collections.UserList, array.array)
# Code that uses one of these names can read attributes that its bytecode does not name.
_REFLECTIVE_NAMES = frozenset(
    ["getattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple"]
)
_APPEND_METHODS = frozenset(["append", "appendleft", "extend", "add"])
_CONSTRUCTORS = frozenset(["__new__", "__init__", "__post_init__"])
_IGNORED_METHODS = frozenset(["__repr__", "__setattr__", "__delattr__", "__annotate__", "__annotate_func__"])
# The attributes through which the standard library's wrappers reach what they call.
_WRAPPED_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    functools.singledispatchmethod: ("dispatcher",),
    property: ("fget",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}


class Guards:
    """A snapshot of the state that is reachable from `roots`, and of the data of `tensors`."""

    def __init__(self, roots: Iterable[Any], tensors: Iterable[Tensor] = ()) -> None:
        scanner = _StateScanner(roots)
        self._getters = list(scanner.getters.values())
        self._collections = scanner.collections
        for allocation in {get_base(tensor).allocation for tensor in tensors}:
            # The application can write a wrapped object at any time; `object()` never matches.
            self._getters.append(object if allocation.external else functools.partial(getattr, allocation, "version"))
        self._expected = self._read_values()

    def check_unchanged(self) -> bool:
        values, expected = self._read_values(), self._expected
        if len(values) != len(expected):
            return False
        return all(map(operator.is_, values, expected)) or all(map(_is_same_value, values, expected))

    def _read_values(self) -> list[Any]:
        values = list(map(operator.call, self._getters))
        for collection in self._collections:
            values += collection
            values.append(_MISSING)  # a separator
        return values


def _is_same_value(value: Any, expected: Any) -> bool:
    if value is expected:
        return True
    if type(value) is tuple is type(expected):
        return len(value) == len(expected) and all(map(_is_same_value, value, expected))
    key = make_value_key(value)
    return key is not None and key == make_value_key(expected)


class _CodeNames(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    read_variables: frozenset[str]  # the global and free variables that have a use other than as in `log.append(x)`


@functools.lru_cache(maxsize=4096)
def _find_names(code: types.CodeType) -> _CodeNames:
    """Return the names that `code` and its nested functions load."""
    names: dict[str, set[str]] = {category: set() for category in _CodeNames._fields}
    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
        is_global = "GLOBAL" in instruction.opname or instruction.opname == "LOAD_NAME"
        is_append = following.opname == "LOAD_ATTR" and following.argval in _APPEND_METHODS
        if (is_global or "DEREF" in instruction.opname) and not is_append:
            names["read_variables"].add(instruction.argval)
        if instruction.opcode in dis.hasname and not instruction.opname.startswith(("STORE", "DELETE")):
            if instruction.opname == "IMPORT_NAME":
                names["imports"].add(instruction.argval)
            else:
                names["globals" if is_global else "attributes"].add(instruction.argval)
        elif instruction.opname == "MATCH_CLASS":  # a class pattern reads attributes by reflection
            names["attributes"].add("getattr")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            for category, nested_names in _find_names(constant)._asdict().items():
                names[category] |= nested_names
    return _CodeNames(**{category: frozenset(found) for category, found in names.items()})


def _is_library(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] in _LIBRARY_PACKAGES


def _read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is unbound
        return _MISSING


class _StateScanner:
    """Finds the variables, attributes and collections that are reachable from `roots`.

    An attribute of a reachable object is included if any reachable function loads an attribute of that name.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.getters: dict[tuple[int, str], Callable[[], Any]] = {}  # by the owner's id and the name
        self.collections: list[Iterable[Any]] = []
        self._pending = list(roots)
        self._visited: dict[int, Any] = {}
        self._owners: list[Any] = []  # the objects whose attributes may be read
        self._attribute_names = {"__wrapped__"}
        self._strings: set[str] = set()  # possible attribute names, if the code is reflective
        self._is_reflective = False
        while self._pending:
            while self._pending:
                value = self._pending.pop()
                if id(value) not in self._visited:
                    self._visited[id(value)] = value
                    self._visit_value(value)
            for owner in self._owners:
                self._visit_attributes(owner)

    def _add_getter(self, owner: Any, name: str, function: Callable[..., Any], *arguments: Any) -> None:
        if (id(owner), name) not in self.getters:
            getter = self.getters[id(owner), name] = functools.partial(function, *arguments)
            self._pending.append(getter())

    def _add_collection(self, collection: Iterable[Any]) -> None:
        self.collections.append(collection)
        self._pending += collection

    def _visit_value(self, value: Any) -> None:
        value_type = type(value)  # `isinstance` would run a proxy's `__class__` property
        if value_type is str:
            self._strings.add(value)
        if value is _MISSING or make_value_key(value) is not None or issubclass(value_type, Tensor | np.ndarray):
            return
        if value_type is types.FunctionType:
            self._visit_function(value)
        elif issubclass(value_type, _MAPPINGS):
            self._add_collection(value)
            self._add_collection(value.values())
        elif issubclass(value_type, _MUTABLE_COLLECTIONS):
            self._add_collection(value)
        elif issubclass(value_type, tuple | frozenset):
            self._pending += value
        elif value_type is contextvars.ContextVar:
            self._add_getter(value, "", value.get, _MISSING)
        elif value_type is weakref.ref:
            self._add_getter(value, "", value)
        for wrapper_type, names in _WRAPPED_ATTRIBUTES.items():
            if issubclass(value_type, wrapper_type):
                self._pending += [getattr(value, name) for name in names]
        if not (issubclass(value_type, types.ModuleType) and _is_library(value.__name__)):
            self._owners.append(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        namespace = function.__globals__
        if _is_library(namespace.get("__name__")):
            # A decorator's wrapper has the decorated function, or a registry of them, in its closure.
            self._pending += [x for x in map(_read_cell, function.__closure__ or ()) if callable(x) or type(x) is dict]
            return
        names = _find_names(function.__code__)

        def is_read(name: str, value: Any) -> bool:
            return name in names.read_variables or type(value) not in (list, set, collections.deque)

        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if is_read(name, _read_cell(cell)):
                self._add_getter(cell, "", _read_cell, cell)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._add_getter(function, name, getattr, function, name)
        for name in names.globals & namespace.keys():
            if is_read(name, namespace[name]):
                self._add_getter(namespace, name, namespace.get, name, _MISSING)
        if "globals" in names.globals:
            self._pending.append(sys.modules.get(namespace.get("__name__", "")))
        for name in names.imports:
            candidates = [name, name.partition(".")[0]]
            if package := namespace.get("__package__"):  # the import may be relative, at any level
                levels = range(1, package.count(".") + 2)
                candidates += [importlib.util.resolve_name("." * level + name, package) for level in levels]
            self._pending += map(sys.modules.get, candidates)
        self._attribute_names |= names.attributes
        self._strings.update(x for x in function.__code__.co_consts if isinstance(x, str))
        if "globals" in names.globals or not _REFLECTIVE_NAMES.isdisjoint(names.globals | names.attributes):
            self._is_reflective = True

    def _visit_attributes(self, owner: Any) -> None:
        is_class = issubclass(type(owner), type)
        names = self._attribute_names | self._strings if self._is_reflective else self._attribute_names
        try:
            attributes: Mapping[str, Any] = {} if is_class else object.__getattribute__(owner, "__dict__")
        except (AttributeError, TypeError):
            attributes = getattr(owner, "__dict__", {})
        is_module = issubclass(type(owner), types.ModuleType)
        is_user_data = isinstance(owner, types.SimpleNamespace) or not _is_library(type(owner).__module__)
        reads_any_field = self._is_reflective and is_user_data and not is_module
        if reads_any_field and isinstance(attributes, dict):
            self._add_getter(owner, "__dict__", _get_field_names, attributes)
        for name in list(attributes) if reads_any_field else names & attributes.keys():
            if name != METHOD_CACHE_ATTRIBUTE:
                self._add_instance_getter(owner, name, attributes)
        if is_module and self._is_reflective:
            for name in self._strings:
                self._add_instance_getter(owner, name, attributes)
        classes = [cls for cls in (owner if is_class else type(owner)).__mro__ if not _is_library(cls.__module__)]
        for index, cls in enumerate(classes):
            for name, member in list(vars(cls).items()):
                is_slot = isinstance(member, types.MemberDescriptorType)
                if is_slot and not is_class and (name in names or reads_any_field):
                    self._add_getter(owner, name, getattr, owner, name, _MISSING)
                elif name in names and not is_slot:
                    # The instance or a subclass can shadow the member later.
                    for subclass in classes[: index + 1]:
                        self._add_getter(subclass, name, vars(subclass).get, name, _MISSING)
                    if isinstance(attributes, dict) and not is_class:
                        self._add_instance_getter(owner, name, attributes)
                elif _is_implicitly_called(name, member, is_class) and id(member) not in self._visited:
                    self._pending.append(member)

    def _add_instance_getter(self, owner: Any, name: str, attributes: Mapping[str, Any]) -> None:
        if issubclass(type(owner), types.ModuleType):  # the module's own functions share this getter
            self._add_getter(attributes, name, attributes.get, name, _MISSING)
        elif name in attributes and not hasattr(type(owner), name):
            self._add_getter(owner, name, getattr, owner, name, _MISSING)
        else:  # `getattr` could run a descriptor, or create a bound method
            self._add_getter(owner, name, attributes.get, name, _MISSING)


def _get_field_names(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple([name for name in attributes if name != METHOD_CACHE_ATTRIBUTE])


def _is_implicitly_called(name: str, member: Any, is_class: bool) -> bool:
    """Whether `member` is a special method, which bytecode calls without loading its name."""
    is_special = name.startswith("__") and name.endswith("__") and callable(member)
    return is_special and name not in _IGNORED_METHODS and (is_class or name not in _CONSTRUCTORS)
