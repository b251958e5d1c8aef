"""Builds a model's feeds from the options --input, --shape and --dim."""

import json
import math
import os
import re
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.cli.console import print_note
from glbackend.cli.files import is_numpy_file, make_archive_key, read_arrays, read_image
from glbackend.core.spec import FLOAT32, MAX_ELEMENTS
from glbackend.errors import InvalidArgumentError
from glbackend.frames.transform import Channels, FrameTransform
from glbackend.onnx.session import InferenceSession
from glbackend.onnx.signature import NodeArg, validate_feeds

Feeds = dict[str, NDArray[Any]]
_CHANNEL_COUNTS = (1, 3, 4)
_DEFAULT_IMAGE_SIDE, _DEFAULT_LENGTH = 224, 16  # for dynamic dimensions that no option or file determines


def read_feeds(session: InferenceSession, arguments: Namespace) -> Feeds:
    builder = _FeedBuilder(session, arguments)
    for option in arguments.input:
        builder.add_input(option)
    return builder.build_feeds()


def _split_name(option: str, names: Collection[str]) -> tuple[str | None, str]:
    """Split NAME=VALUE. Either part may contain an equals sign. The name is None if it is omitted."""
    for name in sorted(names, key=len, reverse=True):
        if option.startswith(f"{name}="):
            return name, option[len(name) + 1 :]
    if "=" in option and not os.path.exists(option):
        raise InvalidArgumentError(
            f"unknown name {option.partition('=')[0]!r} in {option!r}; expected one of {list(names)}"
        )
    return None, option


def _parse_shape(text: str) -> list[int]:
    parts = re.split(r"[,x]", text.strip("[]()").replace(" ", "").removesuffix(","))
    if not all(part.isdecimal() for part in parts):
        raise InvalidArgumentError(f"--shape must be sizes such as 1,3,224,224, not {text!r}")
    return [int(part) for part in parts]


class _FeedBuilder:
    def __init__(self, session: InferenceSession, arguments: Namespace) -> None:
        self._backend, self._arguments = session.backend, arguments
        self._required_names = [x.name for x in session.get_inputs()]
        self._inputs = {x.name: x for x in session.get_inputs() + session.get_overridable_initializers()}
        self._feeds: Feeds = {}
        self._fill_modes: dict[str, str] = {}  # generated last, after files have bound the symbols
        self._shapes: dict[str, list[int]] = {}
        self._symbol_sizes: dict[str, int] = {}
        for option in arguments.shape:
            name, text = _split_name(option, self._inputs)
            self._shapes[name or self._get_next_input("--shape", self._shapes)] = _parse_shape(text)
        symbols = dict.fromkeys(size for x in self._inputs.values() for size in x.shape if isinstance(size, str))
        for option in arguments.dim:
            symbol, text = _split_name(option, symbols)
            if symbol is None or not text.isdecimal():
                raise InvalidArgumentError(
                    f"--dim must be SYMBOL=SIZE with a symbol from {list(symbols)}, not {option!r}"
                )
            self._symbol_sizes[symbol] = int(text)
        for name, shape in self._shapes.items():
            self._bind_symbols(name, shape)

    def add_input(self, option: str) -> None:
        name, source = _split_name(option, self._inputs)
        path = Path(os.path.expanduser(source))
        if source in ("random", "zeros", "ones"):
            self._fill_modes[name or self._get_next_input()] = source
        elif not os.path.exists(path):
            try:
                values = np.array(json.loads(source))
            except ValueError:
                raise InvalidArgumentError(
                    f"--input {source!r} is not an existing file, JSON, random, zeros or ones"
                ) from None
            self._set_feed(name or self._get_next_input(), values)
        elif not is_numpy_file(path):
            name = name or self._get_next_input()
            self._set_feed(name, self._load_image(self._inputs[name], path))
        elif isinstance(arrays := read_arrays(path), dict):
            self._add_archive(name, arrays, path)
        else:
            self._set_feed(name or self._get_next_input(), arrays)

    def build_feeds(self) -> Feeds:
        """Generate the inputs that have no data yet, and return all feeds."""
        rng = np.random.default_rng(self._arguments.seed)
        for name in dict.fromkeys([*self._required_names, *self._fill_modes]):
            if name not in self._feeds:
                declaration = self._inputs[name]
                array = _generate_array(
                    self._fill_modes.get(name, "random"), self._resolve_shape(declaration), declaration, rng
                )
                self._set_feed(name, array)
                if name not in self._fill_modes:
                    print_note(f"input {name!r}: random {array.dtype}{list(array.shape)}")
        return self._feeds

    def _add_archive(self, name: str | None, arrays: Feeds, path: Path) -> None:
        input_names = list(self._inputs) if name is None else [name]
        matched_arrays = {
            input_name: arrays[key]
            for input_name in input_names
            for key in (make_archive_key(input_name), input_name)
            if key in arrays
        }
        is_positional = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]  # np.savez(file, a, b)
        if not matched_arrays and (len(arrays) == 1 or (arrays and is_positional and name is None)):
            for array in arrays.values():
                self._set_feed(name or self._get_next_input(), array)
        elif not matched_arrays:
            raise InvalidArgumentError(f"{path} contains {list(arrays)}, but none of the inputs {input_names}")
        for input_name, array in matched_arrays.items():
            self._set_feed(input_name, array)

    def _get_next_input(self, option_name: str = "--input", assigned_names: Collection[str] | None = None) -> str:
        """Return the name of the first required input that has no value for `option_name` yet."""
        assigned_names = {*self._feeds, *self._fill_modes} if assigned_names is None else assigned_names
        for name in self._required_names:
            if name not in assigned_names:
                return name
        raise InvalidArgumentError(
            f"got more {option_name} values than the model's {len(self._required_names)} input(s): "
            f"{self._required_names}"
        )

    def _set_feed(self, name: str, array: NDArray[Any]) -> None:
        declaration = self._inputs[name]
        if declaration.has_rank and array.ndim < len(declaration.shape):  # saved without its batch axis
            batched = array[None]
            array = batched if batched.ndim == len(declaration.shape) else array
        array = _convert_dtype(array, declaration)
        validate_feeds([declaration], {name: array})
        self._bind_symbols(name, array.shape)
        self._feeds[name] = array

    def _bind_symbols(self, name: str, shape: Collection[int]) -> None:
        for symbol, size in zip(self._inputs[name].shape, shape, strict=False):
            if isinstance(symbol, str):
                self._symbol_sizes.setdefault(symbol, size)

    def _get_partial_shape(self, declaration: NodeArg) -> list[int | None]:
        if declaration.name in self._shapes:
            return list(self._shapes[declaration.name])
        if not declaration.has_rank:
            raise InvalidArgumentError(f"the model declares no shape for input {declaration.name!r}; use --shape")
        return [self._symbol_sizes.get(size) if isinstance(size, str) else size for size in declaration.shape]

    def _resolve_shape(self, declaration: NodeArg) -> list[int]:
        shape = self._get_partial_shape(declaration)
        return [
            _get_default_size(shape, axis, declaration) if size is None else size for axis, size in enumerate(shape)
        ]

    def _load_image(self, declaration: NodeArg, path: Path) -> NDArray[Any]:
        shape, options = self._get_partial_shape(declaration), self._arguments
        batch_shape = [1, *shape] if len(shape) == 3 else shape
        axes = _get_spatial_axes(batch_shape)
        channel_count = batch_shape[1 if axes == (2, 3) else 3] if axes else None
        frame = read_image(path, keep_alpha=channel_count == 4)
        if axes is None:
            raise InvalidArgumentError(
                f"cannot feed the image {path} to input {declaration.name!r} of shape {declaration.shape}; "
                f"expected NCHW or NHWC with a channel count in {_CHANNEL_COUNTS}"
            )
        channel_orders: tuple[Channels, Channels] = ("bgr", "bgra") if options.bgr else ("rgb", "rgba")
        transform = FrameTransform(
            size=(batch_shape[axes[0]] or frame.shape[0], batch_shape[axes[1]] or frame.shape[1]),
            fit=options.fit,
            channels="gray" if channel_count == 1 else channel_orders[channel_count == 4],
            mean=options.mean,
            std=options.std,
            layout="nchw" if axes == (2, 3) else "nhwc",
            dtype=declaration.dtype if declaration.dtype in ("uint8", "uint16") else FLOAT32,
        )
        array = transform.preprocess(self._backend.tensor(frame)).numpy()
        return array[0] if len(shape) == 3 else array.repeat(batch_shape[0] or 1, axis=0)


def _get_default_size(shape: list[int | None], axis: int, declaration: NodeArg) -> int:
    symbol = str(declaration.shape[axis]).lower()
    if axis in (_get_spatial_axes(shape) or ()):
        return _DEFAULT_IMAGE_SIDE
    if axis and "past" in declaration.name.lower() + symbol and "+" not in symbol and "batch" not in symbol:
        return 0  # a key-value cache starts empty
    is_first_dynamic = axis == shape.index(None) and 1 not in shape[:axis] and isinstance(declaration.shape[0], int)
    return 1 if axis == 0 or is_first_dynamic or "batch" in symbol else _DEFAULT_LENGTH


def _get_spatial_axes(shape: list[int | None]) -> tuple[int, int] | None:
    """Return the height and width axes if `shape` is that of a batch of images, and otherwise None."""
    if len(shape) != 4:
        return None
    return (2, 3) if shape[1] in _CHANNEL_COUNTS else (1, 2) if shape[3] in _CHANNEL_COUNTS else None


def _generate_array(fill_mode: str, shape: list[int], declaration: NodeArg, rng: np.random.Generator) -> NDArray[Any]:
    dtype = FLOAT32 if declaration.dtype is None else declaration.dtype
    if math.prod(shape) > MAX_ELEMENTS:
        raise InvalidArgumentError(
            f"input {declaration.name!r} of shape {shape} exceeds the limit of {MAX_ELEMENTS:,} elements"
        )
    if fill_mode != "random":
        return np.full(shape, fill_mode == "ones", dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape, np.float32).astype(dtype, copy=False)
    # Integers are mostly indices and masks, for which 0 and 1 are always valid.
    return rng.integers(0, 256 if dtype == np.uint8 else 2, shape, dtype)


def _convert_dtype(array: NDArray[Any], declaration: NodeArg) -> NDArray[Any]:
    """Convert to the input's dtype, since NumPy defaults to float64 and int64. Only float rounding may alter values."""
    dtype = declaration.dtype
    if dtype is None or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, copy=False)
    preserved_mask = np.isfinite(converted) == np.isfinite(array) if dtype.kind == "f" else converted == array
    if not np.all(preserved_mask):
        raise InvalidArgumentError(
            f"input {declaration.name!r} is {dtype}, which cannot represent the given {array.dtype} values"
        )
    return converted
