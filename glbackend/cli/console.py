"""Tables for standard output, and progress for standard error."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Report = dict[str, Any]
_REFRESH_SECONDS = 0.5


def escape_text(text: object) -> str:
    """Escape control characters, and those that stdout cannot encode. Names in model files are untrusted."""
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def print_line(text: object = "") -> None:
    print(escape_text(text))


def print_note(text: str) -> None:
    print(escape_text(text), file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. A header that starts with > right-aligns its column."""
    lines = [[header.lstrip(">") for header in headers], *([escape_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(headers, line, widths, strict=True)
        padded = (cell.rjust(width) if header.startswith(">") else cell.ljust(width) for header, cell, width in cells)
        print("  ".join(padded).rstrip())


def format_bytes(byte_count: float) -> str:
    exponent = min(3, int(math.log2(max(byte_count, 1))) // 10)
    return f"{byte_count / 1024**exponent:.4g} {('B', 'KiB', 'MiB', 'GiB')[exponent]}"


def format_type(entry: Report) -> str:
    """Format the `dtype` and `shape` of a report's entry, as in float32[1, 3]."""
    shape = entry["shape"]
    sizes = "" if shape is None else "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
    return f"{entry['dtype'] or '?'}{sizes}"


def replace_non_finite(value: Any) -> Any:
    """Recursively replace NaN and infinities, which JSON lacks, with strings."""
    if isinstance(value, dict):
        return {key: replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show progress if the block outlasts `_REFRESH_SECONDS`: a live timer on a terminal, and otherwise one line.

    Yields `set_count(completed, total)`, which updates the displayed item count.
    """
    finished, start_time = threading.Event(), time.monotonic()
    count_text = ""

    def set_count(completed: int, total: int) -> None:
        nonlocal count_text
        count_text = f" {completed} of {total},"

    def refresh_display() -> None:
        line = ""
        while not finished.wait(_REFRESH_SECONDS):
            if not sys.stderr.isatty():
                print_note(f"{description}...")
                return
            line = f"{description}...{count_text} {time.monotonic() - start_time:.0f} s"
            print("\r" + line, end="", file=sys.stderr, flush=True)
        if line:
            print("\r" + " " * len(line), end="\r", file=sys.stderr, flush=True)

    thread = threading.Thread(target=refresh_display, daemon=True)
    thread.start()
    try:
        yield set_count
    finally:
        finished.set()
        thread.join()
