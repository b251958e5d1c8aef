import json
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from glbackend import DriverError, GLBackend
from glbackend.cli import main, sessions
from glbackend.cli.console import show_progress
from glbackend.compiler import pipeline as passes
from glbackend.ops.registry import OP_DEFS
from tests.support.helpers import import_onnxruntime, make_model, make_node, make_random_array

Image = pytest.importorskip("PIL.Image")


def save_model(nodes, inputs, constants=None, outputs=("y",)):
    """`inputs` maps names to a dtype and a shape."""
    model = make_model(nodes, {}, constants, outputs)
    for name, (dtype, shape) in inputs.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        )
    onnx.save(model, "model.onnx")


def save_identity(dtype, shape):
    save_model([make_node("Identity", "x")], {"x": (dtype, shape)})


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys, backend):
    """Runs a command in an empty directory, on the shared backend to avoid recompiling shaders."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sessions, "GLBackend", lambda device: backend if device is None else GLBackend(device))

    def run(*arguments, exit_code=0):
        if arguments[0] == "check":
            import_onnxruntime()
        assert main([*map(str, arguments)]) == exit_code
        captured = capsys.readouterr()
        if exit_code == 2:
            return captured.err.splitlines()[-1]
        return json.loads(captured.out, parse_constant=pytest.fail) if "--json" in arguments else captured.out

    return run


@pytest.fixture
def conv_model(run_cli, rng):
    nodes = [
        make_node("Conv", "x w", "c", name="first"),
        make_node("Relu", "c", "r", name="activation"),
        make_node("GlobalAveragePool", "r", "p", name="pool"),
        make_node("Softmax", "p", axis=1, name="scores"),
    ]
    save_model(nodes, {"x": ("f4", ["batch", 3, 10, 10])}, {"w": make_random_array(rng, (20, 3, 3, 3))})


def run_and_load_output(run_cli, *options):
    run_cli("run", "model.onnx", "-o", "y.npy", *options)
    return np.load("y.npy")


def test_devices_runs_as_a_python_module(unchecked_backend):
    command = [sys.executable, "-m", "glbackend", "devices", "--json"]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
    (default,) = [device for device in json.loads(output)["devices"] if device["default"]]
    device = unchecked_backend.device
    assert (default["name"], default["max_buffers"]) == (device.name, device.max_buffers)


def test_devices_names_the_missing_driver_package(run_cli, backend, monkeypatch):
    assert backend.device.name in run_cli("devices")
    monkeypatch.setattr("glbackend.gl.platforms.EGL.get_device_count", lambda self: 0)
    with pytest.raises(DriverError):
        GLBackend()
    assert "apt-get install" in run_cli("devices", exit_code=2)


@pytest.mark.parametrize(
    "save",
    [
        lambda file, x: np.save(file, x),
        lambda file, x: np.save(file, x[0].astype(np.float64)),
        lambda file, x: np.save(file, np.asfortranarray(x).astype(">f4")),
        lambda file, x: np.save(file, x.astype(np.int64)),
        lambda file, x: np.savez(file, x),
        lambda file, x: np.savez(file, data=x),
        lambda file, x: np.savez_compressed(file, label=np.array("cat"), x=x),
    ],
)
def test_run_reads_npy_and_npz_variants(run_cli, save):
    save_identity("f4", [1, 2, "n"])
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    with open("my data=1.NPY", "wb") as file:
        save(file, x)
    for option in ("my data=1.NPY", "x=my data=1.NPY"):
        np.testing.assert_array_equal(run_and_load_output(run_cli, "-i", option), x, strict=True)


def test_run_accepts_literal_symbolic_and_random_inputs(run_cli):
    inputs = {"a": ("f4", ["batch", "n"]), "b:0": ("f4", ["batch", "n"]), "k": ("i8", [])}
    save_model(
        [make_node("Identity", "a"), make_node("Neg", "b:0", "../z"), make_node("Neg", "k", "file")],
        inputs,
        None,
        ["y", "../z", "file"],
    )
    report = run_cli("run", "model.onnx", "-i", "b:0=[[1,2,3],[4,5,NaN]]", "-i", "k=7", "-o", "out.npz", "--json")
    y, z, k = report["outputs"]
    assert (y["shape"], z["values"], k["values"]) == ([2, 3], [[-1, -2, -3], [-4, -5, "nan"]], -7)
    assert zipfile.ZipFile("out.npz").namelist() == ["y.npy", ".._z.npy", "file.npy"]
    assert np.load("out.npz")["y"].tolist() == y["values"]
    assert run_cli("run", "model.onnx", "--dim", "n=5", "-i", "ones", "--json")["outputs"][0]["values"] == [[1] * 5]
    first, repeated, other = (run_cli("run", "model.onnx", "--shape", "2x4", "--seed", seed) for seed in (1, 1, 2))
    assert first == repeated != other
    assert "../z: float32[2, 4]" in first


def save_exif_rotated(pixels, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(name, exif=exif, lossless=True)


def save_palette(pixels, name):
    colours, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray(indices.reshape(pixels.shape[:2]).astype(np.uint8)).convert("P")
    image.putpalette(colours.tobytes())
    image.save(name)


def make_mode_saver(mode):
    return lambda pixels, name: Image.fromarray(pixels).convert(mode).save(name)


def save_16_bit(pixels, name):
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save(name)


@pytest.mark.parametrize(
    ("save", "name", "grey"),
    [
        (make_mode_saver("L"), "grey.png", True),
        (make_mode_saver("LA"), "grey alpha.png", True),
        (make_mode_saver("RGBA"), "rgba.PNG", False),
        (make_mode_saver("CMYK"), "print.tif", False),
        (save_palette, "palette.png", False),
        (save_palette, "palette.gif", False),
        (save_16_bit, "deep.png", True),
        (save_16_bit, "deep.tif", True),
        (save_16_bit, "deep.pgm", True),
        (save_exif_rotated, "phone.png", False),
        (save_exif_rotated, "phone.webp", False),
        (save_exif_rotated, "phone.tif", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_image_formats_decode_to_the_same_rgb_values(run_cli, rng, save, name, grey):
    save_identity("f4", [None, 3, "height", "width"])
    pixels = make_random_array(rng, (6, 9, 1 if grey else 3), np.uint8) * np.ones(3, np.uint8)
    save(pixels, name)
    np.testing.assert_allclose(run_and_load_output(run_cli, "-i", name)[0], pixels.transpose(2, 0, 1) / 255, atol=1e-6)


def test_image_options_control_preprocessing(run_cli, rng):
    pixels = make_random_array(rng, (4, 8, 4), np.uint8)
    pixels[..., 3], pixels[0, 0, 3] = 255, 0
    Image.fromarray(pixels).save("photo.png")
    save_identity("u1", [None, 8, 4])
    np.testing.assert_array_equal(run_and_load_output(run_cli, "-i", "photo.png"), pixels)
    pixels[0, 0] = 255
    save_identity("f2", [2, 8, 8, 3])
    y = run_and_load_output(
        run_cli, "-i", "photo.png", "--bgr", "--fit", "letterbox", "--mean", "0.5", "--std", "1,2,4"
    )
    expected = (np.pad(pixels[..., 2::-1], ((2, 2), (0, 0), (0, 0))) / 255 - 0.5) / [1, 2, 4]
    np.testing.assert_allclose(y, [expected, expected], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-i", "missing.npy"], "'missing.npy' is not an existing file"),
        (["-i", "z=ones"], "unknown name 'z'"),
        (["-i", "notes.txt"], "is not a .npy file"),
        (["-i", "truncated.npy"], "cannot read truncated.npy"),
        (["-i", "truncated.png"], "cannot read truncated.png"),
        (["-i", "objects.npy"], "Python objects"),
        (["-i", "other.npz"], "none of the inputs"),
        (["-i", "complete.png"], "expected NCHW or NHWC"),
        (["-i", "."], "directory"),
        (["-i", "[0.5,1]"], "cannot represent"),
        (["-i", "[1,2,3]"], "expects int32[2]"),
        (["-i", "ones", "-i", "ones"], "more --input values than the model's 1 input"),
        (["--shape", "2", "--shape", "2"], "more --shape values than the model's 1 input"),
        (["--shape", "2,two"], "--shape must be sizes"),
        (["--shape", "99999999999999"], "exceeds the limit"),
        (["--dim", "batch=2"], "unknown name 'batch'"),
        (["-o", "out.txt"], "use .npz"),
        (["-o", "nowhere/out.npz"], "directory nowhere does not exist"),
        (["--device", "no such device"], "no device matches"),
    ],
)
def test_invalid_option_prints_a_one_line_error(run_cli, rng, options, message):
    save_identity("i4", [2])
    Path("notes.txt").write_text("hello")
    np.save("objects.npy", {"x": [1, 2]})
    np.savez("other.npz", a=[1], b=[2])
    np.save("complete.npy", np.zeros(99))
    Image.fromarray(make_random_array(rng, (30, 30), np.uint8)).save("complete.png")
    for suffix in ("npy", "png"):
        Path(f"truncated.{suffix}").write_bytes(Path(f"complete.{suffix}").read_bytes()[:200])
    line = run_cli("run", "model.onnx", *options, exit_code=2)
    assert line.startswith("error: ")
    assert message in line


@pytest.mark.parametrize("command", ["run", "inspect", "bench", "profile", "check"])
def test_invalid_model_is_rejected(run_cli, command):
    Path("model.onnx").write_text("version 1")
    assert "not an ONNX model" in run_cli(command, "model.onnx", exit_code=2)


def test_only_check_requires_onnxruntime(run_cli, conv_model, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert run_cli("run", "model.onnx", "--json")["outputs"]
    assert main(["check", "model.onnx"]) == 2
    message = capsys.readouterr().err
    assert "pip install onnxruntime" in message
    assert ("use Python 3.14" in message) == (sys.version_info >= (3, 15))


def test_inspect_reports_fusions_and_memory(run_cli, conv_model):
    report = run_cli("inspect", "model.onnx", "--json")
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3, 10, 10]}]
    assert {row["node"]: row["operators"] for row in report["plan"]}["first"] == ["Conv", "Relu"]
    assert report["memory"]["activations"] >= 20 * 8 * 8 * 4
    assert "Conv + Relu" in run_cli("inspect", "model.onnx")
    assert "activation" in run_cli("inspect", "model.onnx", "--no-optimize")


def test_inspect_lists_missing_operators_and_escapes_names(run_cli):
    name = "x\x1b[2J\n"
    save_model([helper.make_node("Frobnicate", [name], ["y"])], {name: ("f4", [1])})
    assert run_cli("inspect", "model.onnx", "--json", exit_code=1)["missing"] == {"Frobnicate": 1}
    text = run_cli("inspect", "model.onnx", exit_code=1)
    assert "\x1b" not in text
    assert r"x\x1b[2J\n" in text


def test_bench_reports_latency_and_throughput(run_cli, conv_model):
    report = run_cli("bench", "model.onnx", "--seconds", 0.01, "--dim", "batch=4", "--json")
    assert report["feeds"][0]["shape"] == [4, 3, 10, 10]
    latencies = list(report["latency_ms"].values())
    assert latencies == sorted(latencies)
    assert min(*latencies, *report["runs_per_second"].values()) > 0
    assert "p99" in run_cli("bench", "model.onnx", "--seconds", 0.01)


def test_bench_rate_sleeps_between_runs(run_cli, conv_model, monkeypatch):
    sleep_durations = []
    monkeypatch.setattr(time, "sleep", sleep_durations.append)
    report = run_cli("bench", "model.onnx", "--seconds", 0.01, "--rate", 0.001, "--json")
    assert len(sleep_durations) > report["runs"] >= 3
    assert all(900 < duration < 1000 for duration in sleep_durations)
    assert "runs at 30 per second" in run_cli("bench", "model.onnx", "--seconds", 0.01, "--rate", 30)


def test_check_applies_the_float16_tolerance(run_cli, conv_model):
    (output,) = run_cli("check", "model.onnx", "--precision", "fp16", "--json")["outputs"]
    assert 1e-6 < output["error"] < 1e-2
    assert run_and_load_output(run_cli, "--precision", "fp16").dtype == np.float32
    failed = run_cli("check", "model.onnx", "--precision", "fp16", "--tolerance", 1e-6, "--json", exit_code=1)
    assert failed["first_difference"]["node"] == "first"


def test_profile_trace_matches_the_report(run_cli, conv_model):
    report = run_cli("profile", "model.onnx", "--runs", 2, "--trace", "trace.json", "--json")
    rows = report["dispatches"]
    assert {"first", "pool", "scores"} <= {row["node"] for row in rows}
    spans = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [span["name"] for span in spans] == [row["node"] for row in rows]
    assert spans[-1]["ts"] + spans[-1]["dur"] == pytest.approx(report["total_us"])
    assert "GB/s" in run_cli("profile", "model.onnx", "--runs", 1)


def test_check_identifies_an_incorrect_node(run_cli, conv_model, monkeypatch):
    assert "match ONNX Runtime's" in run_cli("check", "model.onnx")
    monkeypatch.setitem(OP_DEFS, "GlobalAveragePool", OP_DEFS["GlobalMaxPool"])
    first = run_cli("check", "model.onnx", "--json", exit_code=1)["first_difference"]
    assert (first["node"], first["position"], first["only_when_fused"]) == ("pool", 2, False)
    assert "differs is GlobalAveragePool 'pool'" in run_cli("check", "model.onnx", exit_code=1)


def test_check_identifies_an_incorrect_fusion(run_cli, conv_model, monkeypatch):
    fuse = passes.fuse_epilogues

    def fuse_and_drop_epilogues(graph):
        fuse(graph)
        for graph_node in graph.nodes:
            graph_node.attributes.pop("epilogue", None)

    monkeypatch.setattr(passes, "fuse_epilogues", fuse_and_drop_epilogues)
    first = run_cli("check", "model.onnx", "--json", exit_code=1)["first_difference"]
    assert (first["node"], first["only_when_fused"]) == ("activation", True)


def test_slow_phase_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr("glbackend.cli.console._REFRESH_SECONDS", 0)
    stderr, deadline = "", time.monotonic() + 30
    with show_progress("working"):
        while not stderr and time.monotonic() < deadline:
            time.sleep(0.01)
            stderr = capsys.readouterr().err
    assert stderr.startswith("working")


def test_dynamic_dimensions_get_default_sizes(run_cli):
    shapes = {
        "image": ([None, 3, None, None], [1, 3, 224, 224]),
        "tokens": ([1, "length"], [1, 16]),
        "state": ([2, None, 8], [2, 1, 8]),
        "cache": (["batch", 2, "past_length", 8], [1, 2, 0, 8]),
        "mask": (["batch", "past_length + length"], [1, 16]),
    }
    save_model([make_node("Identity", "state")], {name: ("f4", declared) for name, (declared, _) in shapes.items()})
    assert [feed["shape"] for feed in run_cli("run", "model.onnx", "--json")["feeds"]] == [
        expected for _, expected in shapes.values()
    ]


def test_inspect_lists_guards_and_names_the_nodes_that_plan_for_each_size(run_cli):
    nodes = [
        helper.make_node("Resize", ["x", "", "scales"], ["r"], "resize", mode="cubic", exclude_outside=1),
        make_node("Size", "x", "size"),
        helper.make_node("Range", ["zero", "size", "one"], ["indices"], "range"),
        make_node("ReduceMax", "indices", "last"),
        helper.make_node("Tile", ["x", "last"], ["tiled"], "tile"),
        helper.make_node("Concat", ["r", "tiled"], ["y"], "concat", axis=0),
    ]
    save_model(nodes, {"x": ("f4", ["length"])}, {"scales": np.float32([2]), "zero": 0, "one": 1})
    guards = run_cli("inspect", "model.onnx", "--dim", "length=16", "--json")["guards"]
    assert (guards["plans_graph_for_each_size"], guards["plans_node_for_each_size"]) == (["range"], ["resize"])
    assert [guard["condition"] for guard in guards["graph"]][:1] == ["length == 16"]
    assert "concat" in {guard["node"] for guard in guards["nodes"]}
    assert "force a whole plan for each size: range" in run_cli("inspect", "model.onnx")
    save_identity("f4", [3])
    assert run_cli("inspect", "model.onnx", "--json")["guards"] is None
