import math

import numpy as np
import pytest
from onnx import TensorProto

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import make_model, make_node

SAMPLE_COUNT = 100_000


def make_sampler(backend, nodes, outputs=("y",), **feeds):
    session = InferenceSession(make_model(nodes, feeds, outputs=outputs), backend=backend)
    return lambda **changed: session.run(None, feeds | changed)


def assert_distributed(samples, cdf):
    """Kolmogorov and Smirnov's test at a level of 1e-6, and no correlation between nearby samples."""
    flat = samples.astype(np.float64).ravel()
    assert np.abs(cdf(np.sort(flat)) - (np.arange(flat.size) + 0.5) / flat.size).max() < 2.7 / math.sqrt(flat.size)
    for lag in range(1, 5):
        assert abs(np.corrcoef(flat[lag:], flat[:-lag])[0, 1]) < 5 / math.sqrt(flat.size)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_random_uniform_follows_its_distribution(backend, dtype):
    nodes = [make_node("RandomUniformLike", "x", low=-1.0, high=3.0, seed=1.0)]
    (y,) = make_sampler(backend, nodes, x=np.zeros((SAMPLE_COUNT // 5, 5), dtype))()
    assert (y.shape, y.dtype) == ((SAMPLE_COUNT // 5, 5), dtype)
    assert y.min() >= -1 and y.max() < 3
    assert_distributed(y, lambda x: (x + 1) / 4)


@pytest.mark.parametrize(("dtype", "expected"), [(TensorProto.FLOAT, "float32"), (TensorProto.DOUBLE, "float64")])
def test_random_normal_follows_its_distribution(backend, dtype, expected):
    (y,) = make_sampler(
        backend, [make_node("RandomNormal", "", shape=[SAMPLE_COUNT], mean=2.0, scale=3.0, seed=1.0, dtype=dtype)]
    )()
    assert y.dtype == expected
    assert_distributed(y, np.vectorize(lambda x: (1 + math.erf((x - 2) / 3 / math.sqrt(2))) / 2))


def test_samples_differ_between_runs_nodes_and_sessions(backend):
    nodes = [make_node("RandomUniform", "", name, shape=[7]) for name in "yz"]
    samplers = [make_sampler(backend, nodes, "yz") for _ in range(2)]
    samples = [y.tobytes() for run in samplers for _ in range(3) for y in run()]
    assert len(set(samples)) == len(samples) == 12


def test_seed_reproduces_a_session_but_not_a_run(backend):
    def sample_runs(seed):
        run = make_sampler(backend, [make_node("RandomNormalLike", "x", seed=seed)], x=np.zeros(4, np.float32))
        return [run(x=np.zeros(size, np.float32))[0][:4].tobytes() for size in (4, 4, 9, 4)]

    assert sample_runs(5.0) == sample_runs(5.0)
    assert len(set(sample_runs(5.0) + sample_runs(5.5))) == 8


def test_bernoulli_follows_its_probabilities(backend):
    probabilities = np.array([0, 0.1, 0.75, 1], np.float32)
    nodes = [make_node("Bernoulli", "x", seed=1.0), make_node("Bernoulli", "x", "z", seed=2.0, dtype=TensorProto.BOOL)]
    y, z = make_sampler(backend, nodes, "yz", x=np.tile(probabilities, (SAMPLE_COUNT, 1)))()
    assert (y.dtype, z.dtype) == (np.float32, np.bool_)
    for samples in (y, z):
        assert np.all(
            np.abs(samples.mean(0, dtype=float) - probabilities)
            <= 5 * np.sqrt(probabilities * (1 - probabilities) / SAMPLE_COUNT)
        )


def test_multinomial_follows_its_probabilities(backend):
    probabilities = np.array([[0.2, 0.0, 0.8], [0.5, 0.25, 0.25]])
    with np.errstate(divide="ignore"):
        logits = (np.log(probabilities) + 3).astype(np.float32)
    (y,) = make_sampler(backend, [make_node("Multinomial", "x", sample_size=SAMPLE_COUNT, seed=1.0)], x=logits)()
    assert (y.shape, y.dtype) == ((2, SAMPLE_COUNT), np.int32)
    frequencies = np.array([np.bincount(row, minlength=3) for row in y]) / SAMPLE_COUNT
    assert np.all(
        np.abs(frequencies - probabilities) <= 5 * np.sqrt(probabilities * (1 - probabilities) / SAMPLE_COUNT)
    )


def test_random_supports_an_empty_tensor(backend):
    assert make_sampler(backend, [make_node("RandomNormalLike", "x")], x=np.zeros((2, 0), np.float32))()[0].shape == (
        2,
        0,
    )


def test_random_rejects_integer_dtypes(backend):
    with pytest.raises(GLBackendError, match="floating-point type, got int32"):
        make_sampler(backend, [make_node("RandomUniformLike", "x")], x=np.zeros(3, np.int32))()
