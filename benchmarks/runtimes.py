"""Loaders for each runtime at its fastest settings. Each returns a function from a host array to a host array."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Run = Callable[[np.ndarray], np.ndarray]


class Runtime(NamedTuple):
    load: Callable[[Path, np.ndarray], Run]  # takes the model's directory and a sample input
    tolerance: float  # relative L2 error against float64
    is_portable: bool = False
    tunes_on_load: bool = False  # tuning needs exclusive use of the GPU


def _load_glbackend(model_directory: Path, x: np.ndarray, precision: str = "fp32", tuned: bool = False) -> Run:
    from glbackend import GLBackend, InferenceSession

    # Isolates the benchmark from the user's tuning file.
    os.environ["GLBACKEND_CACHE"] = str(model_directory / ("tuned" if tuned else "untuned"))
    if tuned:
        command = [
            sys.executable,
            "-m",
            "glbackend",
            "tune",
            model_directory / "model.onnx",
            "-i",
            model_directory / "input.npy",
        ]
        subprocess.run(command, check=True, capture_output=True)
    backend = GLBackend() if tuned else None  # a backend reads the tuning file only when it is created
    session = InferenceSession(model_directory / "model.onnx", precision=precision, backend=backend)
    return lambda x: session.run(None, {"x": x})[0]


def _load_ncnn(model_directory: Path, x: np.ndarray, use_float16: bool) -> Run:
    import ncnn

    if len(x) > 1 or x.dtype != np.float32:
        raise NotImplementedError("the ncnn benchmark supports only float32 inputs with batch size 1")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = use_float16
    net.set_vulkan_device(0)
    if net.load_param(str(model_directory / "model.ncnn.param")) or net.load_model(
        str(model_directory / "model.ncnn.bin")
    ):
        raise RuntimeError("conversion failed")

    def run(x: np.ndarray) -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x[0]))
            return np.array(extractor.extract("out0")[1])[None]

    return run


@functools.cache
def _get_webgpu_device() -> Any:
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as webgpu

    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == webgpu.get_ep_name():
            return device
    raise RuntimeError("ONNX Runtime found no WebGPU device")


def create_webgpu_session(model: Path | bytes, **settings: str) -> Any:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.enable_mem_pattern = "enableGraphCapture" not in settings
    options.log_severity_level = 3
    options.add_provider_for_devices([_get_webgpu_device()], {"validationMode": "disabled", **settings})
    return ort.InferenceSession(model, options)


def wrap_captured_session(session: Any, x: np.ndarray, output_shape: tuple[int, ...]) -> Run:
    """Wrap a WebGPU session with graph capture, which requires its input and output to be bound on the GPU."""
    device_input = session.create_ortvalue_from_shape_and_type(x.shape, x.dtype, "webgpu")
    device_output = session.create_ortvalue_from_shape_and_type(output_shape, np.float32, "webgpu")
    binding = session.io_binding()
    binding.bind_ortvalue_input(session.get_inputs()[0].name, device_input)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, device_output)

    def run(x: np.ndarray) -> np.ndarray:
        device_input.update_inplace(x)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]

    return run


def _load_webgpu(model_directory: Path, x: np.ndarray, capture: bool) -> Run:
    if capture:
        session = create_webgpu_session(model_directory / "model.onnx", enableGraphCapture="1")
        return wrap_captured_session(session, x, np.load(model_directory / "expected.npy").shape)
    session = create_webgpu_session(model_directory / "model.onnx")
    return lambda x: session.run(None, {"x": x})[0]


def _load_cuda_graph(model_directory: Path, x: np.ndarray, tf32: bool) -> Run:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = tf32
    torch.set_grad_enabled(False)
    model = torch.load(model_directory / "model.pickle", weights_only=False).cuda()
    device_input = torch.from_numpy(x).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            model(device_input)
    torch.cuda.synchronize()
    with torch.cuda.graph(cuda_graph := torch.cuda.CUDAGraph()):
        device_output = model(device_input)

    def run(x: np.ndarray, weights: object = model) -> np.ndarray:  # the graph does not keep them alive
        device_input.copy_(torch.from_numpy(x))
        cuda_graph.replay()
        return device_output.cpu().numpy()

    return run


GLBACKEND = "glbackend"
RUNTIMES = {
    GLBACKEND: Runtime(_load_glbackend, 1e-4),
    "glbackend tuned": Runtime(functools.partial(_load_glbackend, tuned=True), 1e-4, tunes_on_load=True),
    "glbackend fp16": Runtime(functools.partial(_load_glbackend, precision="fp16"), 0.1),
    "ncnn fp32": Runtime(functools.partial(_load_ncnn, use_float16=False), 1e-2, is_portable=True),
    "ncnn fp16": Runtime(functools.partial(_load_ncnn, use_float16=True), 0.25, is_portable=True),
    "WebGPU": Runtime(functools.partial(_load_webgpu, capture=False), 1e-2, is_portable=True),
    "WebGPU captured": Runtime(functools.partial(_load_webgpu, capture=True), 1e-2, is_portable=True),
    "CUDA graph fp32": Runtime(functools.partial(_load_cuda_graph, tf32=False), 1e-2),
    "CUDA graph TF32": Runtime(functools.partial(_load_cuda_graph, tf32=True), 0.1),
}
