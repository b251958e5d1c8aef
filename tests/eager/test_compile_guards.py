"""A compiled function follows the Python state that it reads, and traces no more often than that changes."""

import copy
import dataclasses
import enum
import functools
import gc
import operator
import types
import weakref

import numpy as np
import pytest

from glbackend import GLBackendError, InvalidArgumentError, Scalar, Tensor
from glbackend import functional as F

GAIN = 1.0


@pytest.fixture
def x(backend):
    return backend.tensor(np.ones(2, np.float32))


def get_global_gain():
    return GAIN


def pass_through(function):
    return functools.wraps(function)(lambda *arguments: function(*arguments))


class Layer:
    gain = 1.0

    def __call__(self, x):
        return self.scale(x)

    def scale(self, x):
        return x * self.factor

    @property
    def factor(self):
        return self.gain


class SlottedSettings:
    __slots__ = ("gain",)


def capture_closure():
    def set_gain(value):
        nonlocal gain
        gain = value

    def get_gain():
        return gain

    gain = 1.0
    return pass_through(lambda x: x * get_gain()), set_gain


def capture_global():
    return lambda x: next(x * get_global_gain() for _ in range(1)), functools.partial(
        operator.setitem, globals(), "GAIN"
    )


def capture_registered_function():
    settings = {"gain": 1.0}
    scale = functools.singledispatch(lambda x: x)
    scale.register(Tensor, lambda x: x * settings["gain"])
    return scale, functools.partial(settings.__setitem__, "gain")


def capture_default():
    def scale(x, *, gain=1.0):
        return x * gain

    return scale, functools.partial(operator.setitem, scale.__kwdefaults__, "gain")


def capture_partial():
    gains = [1.0]
    return functools.partial(lambda x, gains: x * gains[0], gains=gains), functools.partial(gains.__setitem__, 0)


def capture_nested_dict():
    settings = ({"layers": [{"gain": 1.0}]},)
    return lambda x: x * settings[0]["layers"][0]["gain"], functools.partial(
        settings[0]["layers"][0].__setitem__, "gain"
    )


def capture_attribute(settings):
    return lambda x: x * settings.gain, functools.partial(setattr, settings, "gain")


def capture_reflected_attribute():
    settings = types.SimpleNamespace()
    return lambda x: x * getattr(settings, "ga" + "in".lower()), functools.partial(setattr, settings, "gain")


def capture_self(get_function):
    layer = Layer()
    return get_function(layer), functools.partial(setattr, layer, "gain")


def capture_class_attribute():
    subclass = type("Subclass", (Layer,), {})
    return subclass(), functools.partial(setattr, subclass, "gain")


CAPTURES = {
    "closure": capture_closure,
    "global": capture_global,
    "singledispatch": capture_registered_function,
    "default": capture_default,
    "partial": capture_partial,
    "nested dict": capture_nested_dict,
    "namespace": lambda: capture_attribute(types.SimpleNamespace()),
    "module": lambda: capture_attribute(types.ModuleType("settings")),
    "slot": lambda: capture_attribute(SlottedSettings()),
    "getattr": capture_reflected_attribute,
    "bound method": lambda: capture_self(lambda layer: layer.scale),
    "callable object": lambda: capture_self(lambda layer: layer),
    "class attribute": capture_class_attribute,
}


@pytest.mark.parametrize("name", CAPTURES)
def test_changed_captured_number_traces_again(backend, x, name):
    function, set_gain = CAPTURES[name]()
    compiled = backend.compile(function)
    for gain in (1.0, 5.0, np.float32(3), 0.0, -0.0, 1.0):
        set_gain(gain)
        for _ in range(2):
            assert compiled(x).numpy().tobytes() == np.full(2, gain, np.float32).tobytes()


def test_attribute_that_shadows_a_class_attribute_traces_again(backend, x):
    layer = Layer()
    compiled = backend.compile(layer.scale)
    compiled(x)
    layer.gain = 2.0
    assert compiled(x).numpy()[0] == 2


def test_unrelated_and_equal_state_does_not_trace_again(backend, x):
    settings, traces = types.SimpleNamespace(gain=1.5, step=0), []
    compiled = backend.compile(lambda t, offset: traces.append(1) or t * settings.gain + offset)
    for step in range(6):
        settings.step, settings.gain = step, float("1.5")
        assert compiled(x, step % 2).numpy()[0] == 1.5 + step % 2
    assert len(traces) == 2


def test_rebound_variable_traces_again(backend, x):
    weights, bias, gain = x, np.float32([0, 0]), 1
    helper = backend.compile(lambda t: t * gain)
    compiled = backend.compile(lambda t: helper(t) * weights + bias)
    assert compiled(x).numpy()[0] == 1
    weights = x + x
    assert compiled(x).numpy()[0] == 2
    bias = np.float32([10, 10])
    assert compiled(x).numpy()[0] == 12
    gain = 3
    assert compiled(x).numpy()[0] == 16


def test_write_to_a_tensor_that_was_read_on_the_host_traces_again(backend, x):
    gain = backend.tensor(np.float32([2, 3]))
    second = gain[1]
    compiled = backend.compile(lambda t: t * float(second))
    assert compiled(x).numpy()[0] == 3
    gain[1] = 4
    assert compiled(x).numpy()[0] == 4


@pytest.mark.parametrize("options", [{}, {"slots": True}, {"eq": False}, {"frozen": True}])
def test_dataclass_fields_are_read_in_each_call(backend, x, options):
    @dataclasses.dataclass(**options)
    class Parameters:
        gain: float
        bias: object

    compiled = backend.compile(lambda t, parameters: Parameters(parameters.gain, t * parameters.gain + parameters.bias))
    parameters = Parameters(1.0, np.zeros(2, np.float32))
    assert compiled(x, parameters).bias.numpy()[0] == 1
    parameters.bias[:] = 10
    assert compiled(x, parameters).bias.numpy()[0] == 11
    object.__setattr__(parameters, "gain", 5.0)
    assert compiled(x, parameters).bias.numpy()[0] == 15


def test_immutable_arguments_trace_once_for_each_value(backend, x):
    mode, traces = enum.Enum("Mode", {"HALF": 0.5, "DOUBLE": 2.0}), []
    compiled = backend.compile(lambda t, gain: traces.append(1) or t * getattr(gain, "value", gain))
    for _ in range(2):
        gains = [*mode, np.float32(0.0), np.float32(-0.0), float("nan"), np.float32("nan")]
        actual = np.float32([compiled(x, gain).numpy()[0] for gain in gains])
        np.testing.assert_array_equal(actual, [0.5, 2, 0, 0, np.nan, np.nan])
        assert np.signbit(actual[2:4]).tolist() == [False, True]
    assert len(traces) == 6
    select = backend.compile(lambda t, key, dtype, names: t[key].astype(dtype) * len(names))
    assert select(x, slice(1), np.dtype("int32"), {"a", "b"}).numpy().tolist() == [2]


def test_callable_argument_is_guarded(backend, x):
    compiled, layer = backend.compile(lambda t, function: function(t)), Layer()
    assert [compiled(x, function).numpy()[0] for function in (layer, F.neg)] == [1, -1]
    layer.gain = 4.0
    assert compiled(x, layer).numpy()[0] == 4


@pytest.mark.parametrize("argument", [SlottedSettings(), iter([1]), np.random.default_rng(0), bytearray(1)])
def test_argument_that_cannot_be_compared_raises(backend, x, argument):
    with pytest.raises(InvalidArgumentError, match="cannot be compared by value"):
        backend.compile(lambda t, _: -t)(x, [argument])


@pytest.mark.parametrize("slots", [False, True])
def test_method_has_separate_traces_for_each_instance(backend, x, slots):
    traces = []

    @dataclasses.dataclass(slots=slots)
    class Model:
        gain: float

        @backend.compile
        def forward(self, t):
            traces.append(1)
            return t * self.gain

    first, second = Model(2.0), Model(3.0)
    assert [first.forward(x).numpy()[0] for _ in range(3)] == [2, 2, 2]
    assert len(traces) == 1
    first.gain = 4.0
    assert [y.numpy()[0] for y in (first.forward(x), second.forward(x), Model.forward(second, x))] == [4, 3, 3]
    for duplicate in (copy.copy(first), copy.deepcopy(first)):
        duplicate.gain = 5.0
        assert duplicate.forward(x).numpy()[0] == 5


def test_instances_do_not_invalidate_each_other_and_are_collected(backend, x):
    traces = []

    class Model:
        @backend.compile
        def forward(self, t):
            traces.append(1)
            return -t

    models = [Model(), Model()]
    for model in models * 3:
        model.forward(x)
    assert len(traces) == 2
    reference = weakref.ref(model)
    del model, models
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8"])
@pytest.mark.parametrize("values", [(0.1, 2.5, 1 / 3), (1, 2, 3)])
def test_scalar_is_an_input_that_promotes_like_a_python_number(backend, dtype, values):
    def function(t, gain):
        traces.append(1)
        return t * gain, F.where(t < gain + 3, 4 - gain, t), t / gain, np.float32([1, 2]) * gain + t

    traces, tensor = [], backend.tensor(np.array([3, 7], dtype))
    compiled = backend.compile(function)
    results = [backend.read(compiled(tensor, Scalar(value))) for value in values]
    assert len(traces) == 1
    for value, actual in zip(values, results, strict=True):
        for argument in (value, Scalar(value)):
            for y, expected in zip(actual, backend.read(function(tensor, argument)), strict=True):
                np.testing.assert_allclose(y, expected, rtol=np.finfo(y.dtype).eps if y.dtype.kind == "f" else 0)
                assert y.dtype == expected.dtype
    assert results[0][0].dtype == ("float32" if (dtype, type(values[0])) == ("uint8", float) else dtype)


@pytest.mark.parametrize(
    "function", [lambda t, s: t if s > 0 else -t, lambda t, s: t * float(s), lambda t, s: F.elu(t, s), F.left_shift]
)
def test_scalar_has_no_value_during_tracing(backend, x, function):
    with pytest.raises(GLBackendError):
        backend.compile(function)(x, Scalar(0.5))
