"""Python's operators for tensors. They call the functions in `backend.tensor_functions`, of a higher layer."""

from collections.abc import Callable
from typing import Any, Protocol, Self, cast

from glbackend.errors import InvalidArgumentError


class _UnaryMethod(Protocol):
    """To a type checker, a method that returns its tensor's class, which this module cannot import."""

    def __get__[Tensor](self, instance: Tensor, owner: type | None = None, /) -> Callable[[], Tensor]: ...


class _BinaryMethod(Protocol):
    def __get__[Tensor](self, instance: Tensor, owner: type | None = None, /) -> Callable[[Any], Tensor]: ...


def _make_unary(name: str) -> _UnaryMethod:
    return cast(_UnaryMethod, lambda x: x.backend.tensor_functions[name](x))


def _make_binary(name: str) -> _BinaryMethod:
    return cast(_BinaryMethod, lambda x, other: x.backend.tensor_functions[name](x, other))


def _make_binary_pair(name: str) -> tuple[_BinaryMethod, _BinaryMethod]:
    """Return a method and its reflection."""
    return _make_binary(name), cast(_BinaryMethod, lambda x, other: x.backend.tensor_functions[name](other, x))


def _make_equality(name: str) -> _BinaryMethod:
    def compare(x: Any, other: Any) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else x.backend.tensor_functions[name](x, other)

    return cast(_BinaryMethod, compare)


class TensorOperators:
    """Each operator is the function of `functional` that NumPy would call. `x += y` rebinds `x`."""

    __slots__ = ()
    backend: Any
    __array_ufunc__ = None  # makes NumPy defer `array + tensor` to `__radd__`
    __iter__ = None  # or Python would iterate through `__getitem__`

    __neg__, __abs__, __invert__ = _make_unary("neg"), _make_unary("abs"), _make_unary("invert")
    __add__, __radd__ = _make_binary_pair("add")
    __sub__, __rsub__ = _make_binary_pair("subtract")
    __mul__, __rmul__ = _make_binary_pair("multiply")
    __truediv__, __rtruediv__ = _make_binary_pair("divide")
    __floordiv__, __rfloordiv__ = _make_binary_pair("floor_divide")
    __mod__, __rmod__ = _make_binary_pair("remainder")
    __pow__, __rpow__ = _make_binary_pair("power")
    __matmul__, __rmatmul__ = _make_binary_pair("matmul")
    __and__, __rand__ = _make_binary_pair("bitwise_and")
    __or__, __ror__ = _make_binary_pair("bitwise_or")
    __xor__, __rxor__ = _make_binary_pair("bitwise_xor")
    __lshift__, __rlshift__ = _make_binary_pair("left_shift")
    __rshift__, __rrshift__ = _make_binary_pair("right_shift")
    __lt__, __gt__ = _make_binary_pair("less")
    __le__, __ge__ = _make_binary_pair("less_equal")
    __eq__, __ne__ = _make_equality("equal"), _make_equality("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise InvalidArgumentError("a tensor has no truth value on the host: test its .numpy(), or use `where`")

    __getitem__ = _make_binary("index")

    def __setitem__(self, key: Any, value: Any) -> None:
        self.backend.tensor_functions["assign_index"](self, key, value)

    @property
    def T(self) -> Self:  # noqa: N802
        """A view with the axes reversed."""
        return self._call_function("transpose")

    def astype(self, dtype: Any) -> Self:
        """Return `functional.astype(self, dtype)`."""
        return self._call_function("astype", dtype)

    def reshape(self, *shape: Any) -> Self:
        """Return `functional.reshape(self, shape)`. The sizes are separate arguments, or one sequence."""
        return self._call_function("reshape", shape[0] if len(shape) == 1 else shape)

    def _call_function(self, name: str, *arguments: Any) -> Self:
        result: Self = self.backend.tensor_functions[name](self, *arguments)
        return result
