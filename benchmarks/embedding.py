"""Measures the speedup from device-resident data and from pipelining: `python benchmarks/embedding.py`."""

import argparse
import io
import sys
import warnings
from collections import deque
from collections.abc import Callable

import models
import moderngl
import numpy as np
import onnx
from onnx import numpy_helper
from timing import Workload, print_header, print_row, time_interleaved

from glbackend import FrameTransform, GLBackend, InferenceSession, Pending

WIDTH, HEIGHT = 1920, 1080


def build_filter_model() -> onnx.ModelProto:
    """A small image-to-image network, as for denoising: 3 → 8 → 8 → 3 channels of 3×3, added to its input."""
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    denoise (float[1, 3, h, w] x) => (float[1, 3, h, w] y) {
      a = Conv<pads = [1, 1, 1, 1]>(x, w0)  b = Relu(a)
      c = Conv<pads = [1, 1, 1, 1]>(b, w1)  d = Relu(c)
      e = Conv<pads = [1, 1, 1, 1]>(d, w2)  y = Add(e, x)
    }""")
    for index, shape in enumerate([(8, 3), (8, 8), (3, 8)]):
        weights = 0.1 * rng.standard_normal((*shape, 3, 3), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{index}"))
    return model


def benchmark_textures(device: int, size: tuple[int, int] = (WIDTH, HEIGHT)) -> None:
    """Print the latency of one frame from texture to texture, on the device and through the host."""
    egl = {"backend": "egl", "libgl": "libEGL.so.1", "libegl": "libEGL.so.1", "device_index": device}
    context = moderngl.create_context(430, standalone=True, **(egl if sys.platform == "linux" else {}))
    frame = np.random.default_rng(0).integers(0, 256, (*size[::-1], 4), np.uint8)
    source, target = context.texture(size, 4, frame), context.texture(size, 4)
    with GLBackend.attach() as backend:
        session, transform = InferenceSession(build_filter_model(), backend=backend), FrameTransform()
        wrapped_source, wrapped_target = backend.wrap(source), backend.wrap(target)
        host_frame = np.empty_like(frame)

        def run_on_device() -> None:
            (y,) = session.run(None, {"x": transform.preprocess(wrapped_source)}, as_tensors=True)
            transform.postprocess(y, wrapped_target)

        def run_with_host_bytes() -> None:
            source.read_into(host_frame)
            (y,) = session.run(None, {"x": transform.preprocess(backend.tensor(host_frame))}, as_tensors=True)
            target.write(transform.postprocess(y, backend.empty(frame.shape, np.uint8)).numpy())

        def run_with_host_floats() -> None:
            source.read_into(host_frame)
            x = np.multiply(host_frame[..., :3].transpose(2, 0, 1), 1 / 255, dtype=np.float32, order="C")
            (y,) = session.run(None, {"x": x[None]})
            host_frame[..., :3], host_frame[..., 3] = (y[0].clip(0, 1) * 255 + 0.5).transpose(1, 2, 0), 255
            target.write(host_frame)

        paths = {
            "texture to texture": run_on_device,
            "host arrays of bytes, converted on the GPU": run_with_host_bytes,
            "host arrays of floats, converted by NumPy": run_with_host_floats,
        }
        results = []
        for path in paths.values():
            target.write(np.zeros_like(frame))
            path()
            results.append(np.frombuffer(target.read(), np.uint8).astype(int))
        assert all(np.abs(result - results[0]).max() <= 1 for result in results)
        workloads = {name: Workload(lambda path=path: (path(), context.finish())) for name, path in paths.items()}
        seconds = time_interleaved(workloads, batch_seconds=0.03)
    context.__exit__(None, None, None)
    context.release()
    print_header([f"{size[0]}×{size[1]} RGBA8, three convolutions", "ms", "ratio"])
    for name, latency in seconds.items():
        print_row([name, latency * 1e3, latency / seconds["texture to texture"]])


def export_resnet50(batch: int) -> bytes:
    import torch

    file, x = io.BytesIO(), torch.from_numpy(models.make_sample_input("resnet50", batch))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(models.build_torch_model("resnet50"), (x,), file, input_names=["x"], dynamo=False)
    return file.getvalue()


def make_pipelined_workload(submit: Callable[[], Pending], max_in_flight: int) -> Workload:
    pending: deque[Pending] = deque()

    def submit_next() -> None:
        pending.append(submit())
        if len(pending) == max_in_flight:
            pending.popleft().result()

    def wait() -> None:
        while pending:
            pending.popleft().result()

    return Workload(submit_next, wait)


def benchmark_pipelining(device: int, model: bytes | onnx.ModelProto, x: np.ndarray, title: str) -> None:
    with GLBackend(device) as backend:
        session, tensor = InferenceSession(model, backend=backend), backend.tensor(x)
        np.testing.assert_array_equal(session.submit(None, {"x": x}).result()[0], session.run(None, {"x": tensor})[0])
        workloads = {
            "data on the device": Workload(lambda: session.run(None, {"x": tensor}, as_tensors=True), backend.finish),
            "host to host, submit with 2 in flight": make_pipelined_workload(lambda: session.submit(None, {"x": x}), 2),
            "host to host, submit with 3 in flight": make_pipelined_workload(lambda: session.submit(None, {"x": x}), 3),
            "host to host, run": Workload(lambda: session.run(None, {"x": x})),
        }
        seconds = time_interleaved(workloads, rounds=3, batch_seconds=0.3)
    print_header([title, "ms", "images/s", "% of rate"])
    for name, latency in seconds.items():
        print_row([name, latency * 1e3, round(len(x) / latency), 100 * seconds["data on the device"] / latency])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    batch = parser.parse_args().batch
    device = min(GLBackend.devices(), key=lambda device: device.software)
    print(device.name, end="\n\n")
    benchmark_textures(device.index)
    print()
    benchmark_pipelining(
        device.index, export_resnet50(batch), models.make_sample_input("resnet50", batch), f"ResNet-50, batch {batch}"
    )


if __name__ == "__main__":
    main()
