"""The best configuration of each tunable kernel on a device, and the tuning file that stores them."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from glbackend.errors import InvalidArgumentError
from glbackend.gl.device import Device
from glbackend.shader import tuning_v1

VERSION = 2  # increment it when the meaning of keys changes, and migrate the entries of older files
CACHE_DIRECTORY_VARIABLE = "GLBACKEND_CACHE"


class Tuning:
    """Maps the name of a choice to its best candidate. An entry applies only while it is among the candidates.

    A name is the family and the serialised key, and candidates are serialised too: see `serialize_value`.
    """

    def __init__(self, best_configs: Mapping[str, str] = {}, record_search_spaces: bool = False) -> None:
        self.best_configs = dict(best_configs)
        # A family's name may contain spaces, so every prefix that ends before one counts.
        self._families = {name[: space.start()] for name in best_configs for space in re.finditer(" ", name)}
        # While a model is tuned: the candidates of each choice that was made.
        self.search_spaces: dict[str, list[str]] | None = {} if record_search_spaces else None

    def has_entries(self, family: str) -> bool:
        """Whether `choose` may do more than return the first candidate of a choice of `family`."""
        return self.search_spaces is not None or family in self._families

    def choose[Candidate](self, family: str, key: object, candidates: Sequence[Candidate]) -> tuple[Candidate, str]:
        """Return the candidate to use, and the name of the choice if search spaces are being recorded."""
        if len(candidates) == 1 or (not self.best_configs and self.search_spaces is None):
            return candidates[0], ""
        name = f"{family} {serialize_value(key)}"
        best = self.best_configs.get(name)
        chosen = next((x for x in candidates if serialize_value(x) == best), candidates[0]) if best else candidates[0]
        if self.search_spaces is None:
            return chosen, ""
        self.search_spaces[name] = list(map(serialize_value, candidates))
        return chosen, name


def serialize_value(value: object) -> str:
    """Return the text that identifies a key or a candidate in a tuning file.

    It is the `repr`, except that this package's named tuples, also within plain tuples and lists, are written as
    `<field, field, ...>`, so that renaming a class or a field changes no key. Callers' own types keep their names,
    which may be all that distinguishes two values.
    """
    if not isinstance(value, tuple | list):
        return repr(value)
    value_type = type(value)
    if value_type not in (tuple, list) and not value_type.__module__.startswith("glbackend."):
        return repr(value)
    items = ", ".join(map(serialize_value, value))
    if value_type is tuple:
        return f"({items},)" if len(value) == 1 else f"({items})"
    return f"[{items}]" if value_type is list else f"<{items}>"


def get_tuning_path(device: Device) -> Path | None:
    """Return the path of the tuning file for `device`, or None if the user has no home directory."""
    return _get_path(_make_header(device))


def load_best_configs(device: Device) -> dict[str, str]:
    """Return the entries for `device`, including those of a version 1 file that no later tuning has overridden."""
    entries = {**_read_v1_entries(device), **_read_entries(_make_header(device), "best_configs")}
    return {name: config for name, config in entries.items() if config}


def save_best_configs(device: Device, best_configs: Mapping[str, str | None]) -> Path:
    """Merge `best_configs` into the tuning file, where None removes an entry, and return the file's path.

    The file is replaced atomically. A version 1 file is never modified: its entries are copied, and one that is
    removed is stored as null, so that it is not loaded again.
    """
    header = _make_header(device)
    if (path := _get_path(header)) is None:
        raise InvalidArgumentError(f"there is no home directory for the tuning file; set {CACHE_DIRECTORY_VARIABLE}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        v1_entries = _read_v1_entries(device)
        entries = {**v1_entries, **_read_entries(header, "best_configs"), **best_configs}
        entries = {name: config for name, config in entries.items() if config or name in v1_entries}
        temporary_path = Path(directory, path.name)
        temporary_path.write_text(json.dumps({**header, "best_configs": entries}, indent=1))
        temporary_path.replace(path)
    return path


def _make_header(device: Device) -> dict[str, object]:
    return {
        "version": VERSION,
        "device": device.name,
        "driver": device.driver,
        "compute_units": device.compute_unit_count,
        "kernels": "software" if device.software else "gpu",
    }


def _get_path(header: Mapping[str, object]) -> Path | None:
    """The file's name is a digest of its header, so each version, device and driver has its own file."""
    if not (directory := os.environ.get(CACHE_DIRECTORY_VARIABLE)):
        base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
        base = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
        if not os.path.isabs(base):
            return None
        directory = os.path.join(base, "glbackend")
    digest = hashlib.sha256(json.dumps(header).encode()).hexdigest()
    return Path(directory, f"tuning-{digest[:16]}.json")


def _read_entries(header: Mapping[str, object], field: str) -> dict[str, str | None]:
    """Return the entries under `field`; none if the file is missing or corrupt, or has a different header."""
    path = _get_path(header)
    try:
        stored = json.loads(path.read_bytes()) if path else None
    except (OSError, ValueError, RecursionError):
        return {}
    entries = stored.pop(field, None) if isinstance(stored, dict) else None
    if stored != header or not isinstance(entries, dict):
        return {}
    return {name: config for name, config in entries.items() if isinstance(config, str | None)}


def _read_v1_entries(device: Device) -> dict[str, str]:
    entries = _read_entries(tuning_v1.make_header(device), tuning_v1.ENTRIES_FIELD)
    return dict(tuning_v1.migrate_entry(name, config) for name, config in entries.items() if config)
