"""Validates the shader variants that `pytest --keep-shaders=DIRECTORY` saved, with the reference GLSL compiler.

python scripts/check_shaders.py DIRECTORY
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GLSL_DIRECTORY = Path(__file__).resolve().parent.parent / "glsl"
BATCH_SIZE = 100


def run_glslang(paths: list[Path]) -> dict[Path, str]:
    """Return the errors of each file that has any."""
    result = subprocess.run(["glslangValidator", *paths], capture_output=True, text=True)
    paths_by_name, reports = {str(path): path for path in paths}, {}
    for line in result.stdout.splitlines():
        if line in paths_by_name:
            current_path = paths_by_name[line]
        elif line.startswith("ERROR"):
            reports[current_path] = f"{reports.get(current_path, current_path)}\n{line}"
    return reports or ({paths[0]: result.stdout + result.stderr} if result.returncode else {})


def validate_batch(paths: list[Path]) -> list[str]:
    """Return an error report for each invalid shader."""
    reports = run_glslang(paths)
    # glslang has the 64-bit extension's functions only from version 450, though the extension needs just 400.
    if int64_paths := [path for path, report in reports.items() if "packUint2x32" in report]:
        for path in int64_paths:
            path.write_text(path.read_text().replace("#version 430", "#version 450", 1))
            del reports[path]
        reports |= run_glslang(int64_paths)
    return list(reports.values())


def main(shader_directory: Path) -> int:
    """Return 1 if a variant is invalid or a shader of glsl/ has no variant, and otherwise 0."""
    paths = sorted(shader_directory.glob("*.comp"))
    compiled_names = {path.name.split(".")[0] for path in paths}
    untested_shaders = [
        str(shader)
        for shader in GLSL_DIRECTORY.rglob("*.comp")
        if f"{shader.parent.name}-{shader.stem}" not in compiled_names
    ]
    with ThreadPoolExecutor() as pool:
        batches = pool.map(
            validate_batch, (paths[start : start + BATCH_SIZE] for start in range(0, len(paths), BATCH_SIZE))
        )
        errors = "\n".join(report for batch in batches for report in batch)
    print(errors or f"{len(paths)} shader variants are valid")
    if untested_shaders:
        print("No test compiles", ", ".join(untested_shaders))
    return int(bool(errors or untested_shaders))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
