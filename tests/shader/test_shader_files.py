"""A user's shader file is read whenever an execution is resized."""

from pathlib import Path

import numpy as np
import pytest

from glbackend import DriverError, Execution, InvalidArgumentError
from glbackend import functional as F


class FileShader(Execution):
    def __init__(self, backend, path):
        super().__init__(backend)
        self.path = path

    def output_specs(self, inputs):
        return [inputs[0]]

    def onResize(self, inputs, outputs):
        self.dispatch(self.path, reads={"x": inputs[0]}, writes={"y": outputs[0]}, threads=1)


def write_shader(path, factor, header=""):
    path.write_text(f"{header}\nvoid main() {{ y_store(THREAD, x_load(THREAD) * {factor}); }}")


def run_execution(execution):
    return F.execute(execution, execution.backend.tensor(np.ones(1, "f4")))[0].numpy().item()


@pytest.mark.parametrize("path_type", [Path, str])
def test_new_execution_reads_the_edited_file(backend, tmp_path, path_type):
    for factor in (2.0, 3.0):
        write_shader(tmp_path / "scale.comp", factor)
        assert run_execution(FileShader(backend, path_type(tmp_path / "scale.comp"))) == factor


def test_resizing_again_reads_the_edited_file(backend, tmp_path):
    execution = FileShader(backend, tmp_path / "scale.comp")
    inputs, outputs = [backend.tensor(np.ones(1, "f4"))], [backend.empty(1)]
    for factor in (2.0, 3.0):
        write_shader(execution.path, factor)
        execution.onResize(inputs, outputs)
        execution.onExecute(inputs, outputs)
        assert outputs[0].numpy() == factor


def test_included_file_is_read_again(backend, tmp_path):
    write_shader(tmp_path / "scale.comp", "FACTOR", f'#include "{tmp_path / "factor.glsl"}"')
    for factor in (2.0, 3.0):
        (tmp_path / "factor.glsl").write_text(f"#define FACTOR {factor}")
        assert run_execution(FileShader(backend, tmp_path / "scale.comp")) == factor


def test_relative_path_follows_the_working_directory(backend, tmp_path, monkeypatch):
    for factor in (2.0, 3.0):
        directory = tmp_path / str(factor)
        directory.mkdir()
        write_shader(directory / "scale.comp", factor)
        monkeypatch.chdir(directory)
        assert run_execution(FileShader(backend, Path("scale.comp"))) == factor


@pytest.mark.parametrize("compiled", [False, True])
def test_compile_error_is_not_cached(backend, tmp_path, compiled):
    execution, x = FileShader(backend, tmp_path / "scale.comp"), backend.tensor(np.ones(1, "f4"))

    def scale(x):
        return F.execute(execution, x)[0]

    function = backend.compile(scale) if compiled else scale
    write_shader(execution.path, "undefined_name")
    with pytest.raises(DriverError, match="undefined_name"):
        function(x)
    write_shader(execution.path, 4.0)
    assert function(x).numpy() == 4


def test_missing_snippet_is_reported(backend, tmp_path):
    write_shader(tmp_path / "scale.comp", 1.0, "#include <activation>")
    with pytest.raises(InvalidArgumentError, match="no key 'activation'"):
        run_execution(FileShader(backend, tmp_path / "scale.comp"))


@pytest.mark.parametrize("prefix", [b"// caf\xe9 in Latin-1\n", b"/* \x83\x65\xff */\n", b"\xef\xbb\xbf"])
def test_non_utf8_comments_and_a_byte_order_mark_are_accepted(backend, tmp_path, prefix):
    write_shader(path := tmp_path / "scale.comp", 2.0)
    path.write_bytes(prefix + path.read_bytes())
    assert run_execution(FileShader(backend, path)) == 2
