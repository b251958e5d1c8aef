"""The interpreter that scripts/setup selects, with stub interpreters on an isolated PATH."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Answers the version query, `-m venv DIRECTORY` and `-m pip`.
STUB_INTERPRETER = """#!/bin/sh
case "$1 $2" in
  "-I -c") echo "{version} {path}" ;;
  "-m venv") mkdir -p "$3/bin" && ln -s "{path}" "$3/bin/python" && ln -s "{path}" "$3/bin/pip" ;;
esac
"""

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def write_executable(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    path.chmod(0o755)


def install_interpreter(directory, version):
    path = directory / f"python{version}"
    write_executable(path, STUB_INTERPRETER.format(version=version, path=path))


def get_venv_version(result):
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip(), "bin/python").resolve().name.removeprefix("python")


@pytest.fixture
def run_setup(tmp_path):
    """PATH omits dpkg-query, so that the script installs no system package."""
    checkout = tmp_path / "a checkout"
    (checkout / "scripts").mkdir(parents=True)
    for name in ("scripts/setup", ".python-version", "setup.cfg"):
        shutil.copy(ROOT / name, checkout / name)
    for name in ("python3", "python3.14"):
        write_executable(tmp_path / "shims" / name, "#!/bin/sh\necho 'pyenv: not installed' >&2\nexit 127\n")
    (tmp_path / "bin").mkdir()
    for name in ("bash", "cmp", "cp", "dirname", "grep", "ln", "mkdir", "rm", "tr"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def run_script(**variables):
        environment = {"PATH": f"{tmp_path}/shims:{tmp_path}/bin", "HOME": str(tmp_path), **variables}
        return subprocess.run([checkout / "scripts/setup", "test"], env=environment, capture_output=True, text=True)

    return run_script


@pytest.mark.parametrize(
    ("path_versions", "pyenv_versions", "expected_version"),
    [
        (["3.12", "3.14", "3.15"], [], "3.14"),
        (["3.15"], ["3.13", "3.14"], "3.14"),
        (["3.15"], ["3.12"], "3.12"),
        ([], ["3.15"], "3.15"),
    ],
)
def test_setup_selects_the_preferred_interpreter(run_setup, tmp_path, path_versions, pyenv_versions, expected_version):
    for version in path_versions:
        install_interpreter(tmp_path / "bin", version)
    for version in pyenv_versions:
        install_interpreter(tmp_path / f".pyenv/versions/{version}.1/bin", version)
    result = run_setup()
    assert get_venv_version(result) == expected_version
    assert ("Python 3.14 is not installed" in result.stderr) == (expected_version != "3.14")


def test_a_venv_is_reused_until_the_preferred_version_is_installed(run_setup, tmp_path):
    install_interpreter(tmp_path / "bin", "3.15")
    marker_path = Path(run_setup().stdout.strip(), "marker")
    marker_path.touch()
    assert get_venv_version(run_setup()) == "3.15"
    assert marker_path.exists()
    install_interpreter(tmp_path / "bin", "3.14")
    assert get_venv_version(run_setup()) == "3.14"
    assert not marker_path.exists()
    assert run_setup().stderr == ""


def test_a_required_version_has_its_own_venv_and_no_fallback(run_setup, tmp_path):
    install_interpreter(tmp_path / "bin", "3.14")
    result = run_setup(GLBACKEND_PYTHON="3.15")
    assert result.returncode == 1
    assert "GLBACKEND_PYTHON=3.15" in result.stderr
    install_interpreter(tmp_path / "bin", "3.15")
    result = run_setup(GLBACKEND_PYTHON="3.15")
    assert get_venv_version(result) == "3.15"
    assert result.stdout.endswith("/.venv-3.15\n")


def test_setup_fails_without_a_supported_interpreter(run_setup):
    result = run_setup()
    assert result.returncode == 1
    assert "found no Python 3.12 or later" in result.stderr
