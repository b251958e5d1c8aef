"""ONNX's own node tests, at their own tolerances. node_exceptions.ini lists those that do not pass."""

import configparser
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from glbackend import UnsupportedError
from glbackend.core.spec import DTYPES
from glbackend.onnx.backend import prepare

ONNX_VERSION = tuple(map(int, onnx.__version__.split(".")[:2]))
SUPPORTED_TYPES = set(map(helper.np_dtype_to_tensor_dtype, DTYPES))


def has_supported_types(case):
    graph = case.model.graph
    return all(value.type.tensor_type.elem_type in SUPPORTED_TYPES for value in (*graph.input, *graph.output))


def read_exceptions(kind):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(Path(__file__).with_name("node_exceptions.ini"), encoding="utf-8")
    sections = [parser[name] for name in parser.sections() if name.startswith(kind)]
    return {name: section["reason"] for section in sections for name in section["cases"].split()}


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the generators divide by zero on purpose
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}
for case in CASES.values():
    case.model = case.model or onnx.load(Path(case.model_dir, "model.onnx"))
WITH_SUPPORTED_TYPES = {name for name, case in CASES.items() if has_supported_types(case)}
REFUSED, DISPUTED = read_exceptions("refused"), read_exceptions("disputed")
if ONNX_VERSION < (1, 24):
    DISPUTED |= read_exceptions("corrected")
PASSING = WITH_SUPPORTED_TYPES - {*REFUSED, *DISPUTED}


def convert_to_arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def run_case(name, backend):
    """Return the expected and the actual outputs for each data set."""
    model = prepare(CASES[name].model, backend=backend)
    return [
        (convert_to_arrays(outputs), model.run(convert_to_arrays(inputs))) for inputs, outputs in CASES[name].data_sets
    ]


@pytest.mark.parametrize("name", sorted(PASSING))
def test_passes(backend, name):
    for expected, actual in run_case(name, backend):
        Runner.assert_similar_outputs(expected, actual, CASES[name].rtol, CASES[name].atol)


@pytest.mark.parametrize("name", sorted(WITH_SUPPORTED_TYPES & set(DISPUTED)))
def test_disputed_case_has_the_right_shapes_and_types(backend, name):
    for expected, actual in run_case(name, backend):
        assert [(y.shape, y.dtype) for y in actual] == [(y.shape, y.dtype) for y in expected]


@pytest.mark.parametrize("name", sorted(name for name in WITH_SUPPORTED_TYPES & set(DISPUTED) if "attention" in name))
def test_float16_attention_is_nearer_to_exact_wherever_it_is_disputed(any_backend, name):
    case = CASES[name]
    q, k, v = (x.astype(np.float64) for x in convert_to_arrays(case.data_sets[0][0]))
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    exact = weights / weights.sum(axis=3, keepdims=True) @ v
    (((expected,), (actual,)),) = run_case(name, any_backend)
    nearer = (abs(actual - exact) < abs(expected - exact)) & any_backend.device.software
    assert (nearer | np.isclose(actual, expected, case.rtol, case.atol)).all()


@pytest.mark.parametrize("name", sorted(WITH_SUPPORTED_TYPES & set(REFUSED)))
def test_is_refused(backend, name):
    with pytest.raises(UnsupportedError):
        run_case(name, backend)


@pytest.mark.parametrize("name", sorted(set(CASES) - WITH_SUPPORTED_TYPES))
def test_other_types_are_refused_at_load(backend, name):
    with pytest.raises(UnsupportedError):
        prepare(CASES[name].model, backend=backend)


@pytest.mark.skipif(ONNX_VERSION != (1, 24), reason="each version of onnx has other cases")
def test_passing_count_does_not_decrease():
    assert len(WITH_SUPPORTED_TYPES) == 1970
    assert WITH_SUPPORTED_TYPES.issuperset([*REFUSED, *DISPUTED])
    assert len(DISPUTED) <= 30
    assert len(PASSING) >= 1905
