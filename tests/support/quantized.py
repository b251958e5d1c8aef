"""Helpers for the tests of quantised operators."""

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from glbackend import InferenceSession
from tests.support.helpers import (
    make_model,
    make_node,
)


def make_random_scales(rng, shape, dtype=np.float32, magnitude=0.02):
    return np.asarray(rng.uniform(0.5, 1.5, shape) * magnitude, dtype)


def make_session_and_reference(backend, nodes, feeds, constants=None, opset=23):
    model = make_model(nodes, feeds, constants, opset=opset)
    return InferenceSession(model, backend=backend), ReferenceEvaluator(model).run(None, feeds)


def count_constant_bytes(session):
    return sum(x.constant.size * x.dtype.itemsize for x in session.executor.graph.constants)


def make_contrib_model(op, inputs, feeds, constants, outputs="y", **attributes):
    model = make_model([make_node(op, inputs, outputs, domain="com.microsoft", **attributes)], feeds, constants)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model
