"""The `glbackend` command."""

import importlib
import json
import os
import sys
from collections.abc import Sequence

from glbackend.cli.arguments import build_parser
from glbackend.cli.console import escape_text, replace_non_finite
from glbackend.errors import GLBackendError

_EXIT_ERROR, _EXIT_INTERRUPTED = 2, 130
_PACKAGES_BY_MODULE = {"onnx": "onnx", "google": "onnx", "onnxruntime": "onnxruntime", "PIL": "pillow"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, and return the exit code."""
    arguments = build_parser().parse_args(argv)
    try:
        command = importlib.import_module(f"glbackend.cli.commands.{arguments.command}")
        report = command.run_command(arguments)
        if arguments.json:
            print(json.dumps(replace_non_finite(report), indent=2))
        else:
            command.print_report(report)
        sys.stdout.flush()
        return 0 if report.get("passed", True) else 1
    except BrokenPipeError:  # as in `glbackend profile model.onnx | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except ModuleNotFoundError as error:
        if (package := _PACKAGES_BY_MODULE.get((error.name or "").partition(".")[0])) is None:
            raise
        message = f"`glbackend {arguments.command}` needs the {package} package: pip install {package}"
        if package == "onnxruntime" and sys.version_info >= (3, 15):
            message += " (if it has no build for this Python version, use Python 3.14)"
    except (GLBackendError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
    print(f"error: {escape_text(message)}", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"error": message}))
    return _EXIT_ERROR
