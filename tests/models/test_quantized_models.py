"""Models from ONNX Runtime's quantisers, against ONNX Runtime."""

import importlib

import numpy as np
import onnx
import pytest

from glbackend import InferenceSession
from tests.support.helpers import (
    compute_relative_error,
    import_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)


def make_weights(rng, **shapes):
    return {
        name: make_random_array(rng, shape) / np.float32(np.prod(shape[1:]) ** 0.5) for name, shape in shapes.items()
    }


def make_convolutional_network(rng):
    nodes = [
        make_node("Conv", "x w0 b", "c0", pads=[1] * 4),
        make_node("Relu", "c0", "r0"),
        make_node("Conv", "r0 w1 b", "c1", pads=[1] * 4, group=16),
        make_node("Sigmoid", "c1", "gate"),
        make_node("Mul", "c1 gate", "m"),
        make_node("Conv", "m w2 b", "c2"),
        make_node("Add", "c2 r0", "sum"),
        make_node("LeakyRelu", "sum", "l"),
        make_node("MaxPool", "l", "p0", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("AveragePool", "l", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Concat", "p0 p1", "both", axis=1),
        make_node("GlobalAveragePool", "both", "mean"),
        make_node("Flatten", "mean", "flat"),
        make_node("Gemm", "flat w3 b", "logits", transB=1),
        make_node("Softmax", "logits"),
    ]
    constants = make_weights(rng, w0=(16, 3, 3, 3), w1=(16, 1, 3, 3), w2=(16, 16, 1, 1), w3=(16, 32), b=(16,))
    return nodes, {"x": make_random_array(rng, (4, 3, 12, 12))}, constants, ("y", "both")


def make_dense_network(rng):
    nodes = [
        make_node("Gather", "table x", "embedded"),
        make_node("MatMul", "embedded w0", "m0"),
        make_node("Add", "m0 b", "a0"),
        make_node("Relu", "a0", "r0"),
        make_node("MatMul", "r0 w1"),
    ]
    constants = make_weights(rng, table=(50, 64), w0=(64, 96), w1=(96, 64), b=(96,))
    return nodes, {"x": rng.integers(0, 50, (2, 11))}, constants, ("y",)


def make_recurrent_network(rng):
    constants = make_weights(rng, w=(2, 64, 12), r=(2, 64, 16), b=(2, 128))
    nodes = [make_node("LSTM", "x w r b", hidden_size=16, direction="bidirectional")]
    return nodes, {"x": make_random_array(rng, (7, 2, 12))}, constants, ("y",)


def import_quantization():
    import_onnxruntime()
    return importlib.import_module("onnxruntime.quantization")


class CalibrationReader:
    """Implements ONNX Runtime's `CalibrationDataReader` protocol."""

    def __init__(self, feeds):
        self.batches = [feeds]

    def get_next(self):
        return self.batches.pop() if self.batches else None


def quantize_dynamic(input_path, output_path, feeds):
    quantization = import_quantization()
    quantization.quantize_dynamic(input_path, output_path, weight_type=quantization.QuantType.QUInt8)


def quantize_qdq(input_path, output_path, feeds):
    quantization = import_quantization()
    quantization.quantize_static(
        input_path, output_path, CalibrationReader(feeds), quantization.QuantFormat.QDQ, per_channel=True
    )


def quantize_qoperator(input_path, output_path, feeds):
    quantization = import_quantization()
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(
        input_path, output_path, CalibrationReader(feeds), quantization.QuantFormat.QOperator, **types
    )


def make_4bit_quantizer(format_name):
    def quantize(input_path, output_path, feeds):
        quant_format = import_quantization().QuantFormat[format_name]
        quantizers = importlib.import_module("onnxruntime.quantization.matmul_nbits_quantizer")
        quantizer = quantizers.MatMulNBitsQuantizer(onnx.load(input_path), block_size=32, quant_format=quant_format)
        quantizer.process()
        onnx.save(quantizer.model.model, output_path)

    return quantize


def make_quantized_model(tmp_path, rng, build_network, quantize):
    nodes, feeds, constants, outputs = build_network(rng)
    for index, node in enumerate(nodes):
        node.name = f"node{index}"
    model = onnx.shape_inference.infer_shapes(make_model(nodes, feeds, constants, outputs))
    onnx.save(model, tmp_path / "float.onnx")
    quantize(tmp_path / "float.onnx", tmp_path / "quantized.onnx", feeds)
    return onnx.load(tmp_path / "quantized.onnx"), feeds


# With a different summation order, a value near a tie may round differently, by one quantisation step (1/255).
CASES = {
    "dynamic convolutions": (make_convolutional_network, quantize_dynamic, "ConvInteger", 1e-3),
    "dynamic GEMMs": (make_dense_network, quantize_dynamic, "MatMulInteger", 1e-3),
    "QDQ convolutions": (make_convolutional_network, quantize_qdq, "QuantizeLinear", 5e-3),
    "QDQ GEMMs": (make_dense_network, quantize_qdq, "QuantizeLinear", 5e-3),
    "QOperator convolutions": (make_convolutional_network, quantize_qoperator, "QLinearConcat", 5e-3),
    "QOperator GEMMs": (make_dense_network, quantize_qoperator, "QLinearMatMul", 5e-3),
    "4 bits": (make_dense_network, make_4bit_quantizer("QOperator"), "MatMulNBits", 1e-5),
    "4 bits as QDQ": (make_dense_network, make_4bit_quantizer("QDQ"), "DequantizeLinear", 1e-5),
}


@pytest.mark.parametrize("case", CASES)
def test_quantized_model_matches_onnxruntime(backend, tmp_path, rng, case):
    build_network, quantize, op, tolerance = CASES[case]
    model, feeds = make_quantized_model(tmp_path, rng, build_network, quantize)
    assert op in {node.op_type for node in model.graph.node}
    session = InferenceSession(model, backend=backend)
    for actual, expected in zip(session.run(None, feeds), run_onnxruntime(model, feeds), strict=True):
        assert compute_relative_error(actual, expected) <= tolerance


def test_quantized_lstm_computes_in_floating_point(backend, tmp_path, rng):
    """ONNX Runtime also rounds the activations, so the exact reference is an LSTM of the dequantised weights."""
    model, feeds = make_quantized_model(tmp_path, rng, make_recurrent_network, quantize_dynamic)
    (lstm,) = model.graph.node
    initializers = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    w, r, b, *_, w_scale, w_zero, r_scale, r_zero = map(initializers.get, lstm.input[1:])
    w, r = ((q.T.astype(np.float32) - z) * s for q, s, z in [(w, w_scale, w_zero), (r, r_scale, r_zero)])
    float_model = make_model(
        make_recurrent_network(rng)[0], feeds, {"w": w.transpose(2, 0, 1), "r": r.transpose(2, 0, 1), "b": b}
    )
    (actual,) = InferenceSession(model, backend=backend).run(None, feeds)
    assert lstm.op_type == "DynamicQuantizeLSTM"
    assert compute_relative_error(actual, run_onnxruntime(float_model, feeds)[0]) < 1e-5
    assert np.corrcoef(actual.ravel(), run_onnxruntime(model, feeds)[0].ravel())[0, 1] > 0.999


def test_qdq_pairs_add_no_dispatch(backend, tmp_path, rng):
    model, feeds = make_quantized_model(tmp_path, rng, make_dense_network, quantize_qdq)
    session = InferenceSession(model, backend=backend)
    session.run(None, feeds)
    with backend.profile() as timings:
        session.run(None, feeds)
    # One pass dequantises the rows that were looked up. All the rest is in the GEMMs' epilogues.
    assert sum(dispatch.kernel.program.name.startswith("elementwise") for dispatch, _ in timings) == 1
