"""The package works, and includes its shaders, with every installation method."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SMOKE_TEST_SOURCE = """
import glbackend, numpy
from glbackend import functional
x = glbackend.GLBackend().tensor(numpy.eye(2, 3, dtype="f4"), storage="image")
print(glbackend.__file__, functional.permute(x, (1, 0)).numpy().tolist())
"""


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def checkout(tmp_path):
    """A copy, since building writes into the source tree."""
    checkout_directory = tmp_path / "checkout"
    for directory in ("glbackend", "glsl"):
        shutil.copytree(ROOT / directory, checkout_directory / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, checkout_directory)
    return checkout_directory


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git", "editable"])
def test_installed_package_runs_a_shader(checkout, tmp_path, kind):
    site = tmp_path / "site"
    if kind == "git":
        if not shutil.which("git"):
            pytest.skip("needs git")
        for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"]):
            run_command("git", *command, cwd=checkout)
        requirement = [f"git+{checkout.as_uri()}"]
    elif kind == "editable":
        requirement = ["--editable", checkout]
    else:
        run_command(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", cwd=checkout)
        requirement = list((checkout / "dist").iterdir())
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    run_command(sys.executable, "-m", "pip", "install", *options, *requirement)

    # Without `site`, so that no other installation of glbackend can be imported.
    libraries = [entry for entry in sys.path if entry and not (Path(entry) / "glbackend").exists()]
    code = f"import site; site.addsitedir({str(site)!r})\n{SMOKE_TEST_SOURCE}"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    location = (checkout if kind == "editable" else site) / "glbackend" / "__init__.py"
    assert run_command(sys.executable, "-S", "-c", code, cwd=tmp_path, env=environment) == (
        f"{location} [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]]\n"
    )
    if kind != "editable":
        shaders = {"glsl" / path for path in list_files(checkout / "glsl")}
        assert list_files(site / "glbackend") == list_files(checkout / "glbackend") | shaders
