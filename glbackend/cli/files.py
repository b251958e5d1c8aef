"""Reads array and image files, and writes array files."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.errors import InvalidArgumentError

_NUMPY_MAGIC_NUMBERS = (b"\x93NUM", b"PK\x03\x04", b"PK\x05\x06")


def is_numpy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _NUMPY_MAGIC_NUMBERS


def read_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Return the array of a .npy file, or the arrays of an .npz file by name."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            return loaded if isinstance(loaded, np.ndarray) else {key: np.asarray(loaded[key]) for key in loaded}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it contains Python objects, not numbers" if "allow_pickle" in str(error) else error
        raise InvalidArgumentError(f"cannot read {path}: {reason}") from error


def read_image(path: Path, keep_alpha: bool) -> NDArray[Any]:
    """Return greyscale or RGBA pixels in their EXIF orientation, composited onto white unless `keep_alpha` is set."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path) as stored_image:
            image = ImageOps.exif_transpose(stored_image)
    except UnidentifiedImageError:
        raise InvalidArgumentError(f"{path} is not a .npy file, an .npz file or an image") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InvalidArgumentError(f"cannot read {path}: {error}") from error
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):  # 16-bit greyscale, which `convert` would clip to 8 bits
        return np.asarray(image).clip(0, 65535).astype(np.uint16)
    image = image.convert("RGBA")
    if not keep_alpha:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image)


def validate_output_path(path: Path, output_count: int) -> None:
    """Raise if `write_arrays` could not save `output_count` arrays at `path`."""
    suffix = path.suffix.lower()
    if suffix != ".npz" and not (suffix == ".npy" and output_count == 1):
        raise InvalidArgumentError(
            f"cannot save {output_count} output(s) as {path}: use .npz, or .npy for a single one"
        )
    validate_parent_directory(path)


def validate_parent_directory(path: Path) -> None:
    if not path.parent.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: the directory {path.parent} does not exist")


def make_archive_key(name: str) -> str:
    """Replace path separators and other special characters, since a key names a member of a zip file."""
    return re.sub(r"[^\w.-]", "_", name)


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, next(iter(arrays.values())))
        return
    # np.savez takes the names as keywords, which could collide with its parameter `file`.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            key = make_archive_key(name)
            while f"{key}.npy" in archive.namelist():
                key += "_"
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
