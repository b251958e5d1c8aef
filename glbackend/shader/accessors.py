"""Generates the functions through which a shader reads and writes its tensors.

For a tensor named x: the types `x_t` and `x_t4`; `x_load(i)` and `x_store(i, v)` for stored element i;
`x_load4(q)` and `x_store4(q, v)` for elements 4q to 4q + 3. Images have no `x_store`: one invocation must
write a whole texel. An application's texture gets only `x_unit`, for frames/texture.glsl.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from glbackend.core.spec import FLOAT16, DType
from glbackend.core.tensor import Tensor, compute_image_row_length
from glbackend.errors import UnsupportedError
from glbackend.gl.device import Device
from glbackend.gl.dispatch import Binding
from glbackend.shader.source import format_define, instantiate_template

_VEC4_TYPES = {
    "float": "vec4", "double": "dvec4", "int": "ivec4", "uint": "uvec4", "int64_t": "i64vec4", "uint64_t": "u64vec4",
}  # fmt: skip
# By the bit width of an element. Narrow ones load as packed words, as from an SSBO, so kernels choose when to unpack.
_TEXEL_FORMATS = {8: "r32ui", 16: "rg32ui", 32: "rgba32ui", 64: "rgba32ui"}


def get_glsl_type(dtype: DType) -> str:
    """Return the type that shaders compute in. Narrow types widen to 32 bits, and bool is a uint of 0 or 1."""
    if dtype.itemsize == 8:
        return {"f": "double", "i": "int64_t", "u": "uint64_t"}[dtype.kind]
    return {"f": "float", "i": "int"}.get(dtype.kind, "uint")


def get_glsl_vec4_type(dtype: DType) -> str:
    return _VEC4_TYPES[get_glsl_type(dtype)]


class AccessorSpec(NamedTuple):
    """Everything that the accessors of one tensor depend on."""

    name: str
    dtype: DType
    kind: Literal["buffer", "image", "buffer_texture", "texture"]
    writes: bool
    image_row_length: int = 0
    scalar_stores: bool = True  # whether a written tensor has `x_store`


def choose_access(name: str, tensor: Tensor, writes: bool, device: Device) -> AccessorSpec:
    """Choose how a shader accesses `tensor`, which it calls `name`."""
    spec, nbytes = tensor.spec, tensor.allocation.nbytes
    if spec.storage == "texture":
        return AccessorSpec(name, spec.dtype, "texture", writes)
    if spec.storage == "image":
        return AccessorSpec(name, spec.dtype, "image", writes, compute_image_row_length(spec, device), False)
    # A buffer texture can be larger than an SSBO, and llvmpipe reads it several times faster.
    if nbytes <= device.max_buffer_bytes and (writes or not device.software):
        return AccessorSpec(name, spec.dtype, "buffer", writes)
    if nbytes > device.max_view_texels * min(16, 4 * spec.dtype.itemsize):
        raise UnsupportedError(f"{spec} is too large for a shader on {device.name}")
    scalar_stores = writes and nbytes <= device.max_view_texels * spec.dtype.itemsize
    return AccessorSpec(name, spec.dtype, "buffer_texture", writes, 0, scalar_stores)


def declare_accessors(accesses: Sequence[AccessorSpec], device: Device) -> tuple[str, tuple[Binding, ...]]:
    """Return the GLSL for these tensors, and their binding points."""
    buffer_count = sum(access.kind == "buffer" for access in accesses)
    # Vector loads need a second block on the same binding point, and the number of blocks is limited.
    has_vector_block = 2 * buffer_count <= device.max_buffers
    text = _declare_validation_report(len(accesses), device) if device.checked else ""
    bindings: list[Binding] = []
    buffer_unit = image_unit = 0
    for operand_index, access in enumerate(accesses):
        if access.kind == "texture":
            bindings.append(
                Binding(operand_index, "external_image", image_unit, "", True)
                if access.writes
                else Binding(operand_index, "external_sampler", 0, "", False)
            )
            text += format_define(f"{access.name}_unit", bindings[-1].unit)
            image_unit += access.writes
            continue
        bits = 8 * access.dtype.itemsize
        if bits == 64 and not device.has_int64:
            raise UnsupportedError(f"{device.name} cannot hold {access.dtype}: it lacks GL_ARB_gpu_shader_int64")
        common = {"x": access.name, "bits": bits, "writes": access.writes}
        qualifiers = "" if access.writes else "readonly restrict"
        if access.kind == "buffer":
            text += instantiate_template(
                "lib/tensor/buffer.glsl",
                **common,
                qualifiers=qualifiers,
                unit=buffer_unit,
                has_vector_block=has_vector_block,
            )
            bindings.append(Binding(operand_index, "buffer", buffer_unit, "", access.writes))
            buffer_unit += 1
        else:
            is_float16_format = access.kind == "buffer_texture" and access.dtype == FLOAT16 and not access.writes
            formats = [
                "rgba16f" if is_float16_format else _TEXEL_FORMATS[bits],
                "rg32ui" if bits == 64 else f"r{bits}ui",
            ]
            text += instantiate_template(
                "lib/tensor/float16_texels.glsl" if is_float16_format else "lib/tensor/texels.glsl",
                **common, qualifiers=qualifiers, unit=image_unit, scalar_unit=image_unit + 1,
                format=formats[0], scalar_format=formats[1],
                row_length=access.image_row_length, scalar_stores=access.scalar_stores,
            )  # fmt: skip
            for image_format in formats[: 1 + access.scalar_stores]:
                bindings.append(Binding(operand_index, access.kind, image_unit, image_format, access.writes))
                image_unit += 1
        if device.checked:
            text += instantiate_template("lib/validation/bounds.glsl", **common, error_code=4 * (operand_index + 1))
        text += instantiate_template(
            "lib/tensor/typed.glsl", **common,
            type=get_glsl_type(access.dtype), type4=get_glsl_vec4_type(access.dtype),
            is_float=access.dtype.kind == "f", scalar_stores=access.scalar_stores,
        )  # fmt: skip
    if buffer_unit > device.max_buffers or image_unit > device.max_images:
        raise UnsupportedError(
            f"a shader needs {buffer_unit} buffers and {image_unit} images; "
            f"{device.name} allows {device.max_buffers} and {device.max_images}"
        )
    return text, tuple(binding._replace(name=accesses[binding.operand_index].name) for binding in bindings)


def _declare_validation_report(operand_count: int, device: Device) -> str:
    values = {"unit": device.max_buffers, "operand_count": operand_count, "loop_limit": bool(device.loop_limit)}
    return instantiate_template("lib/validation/report.glsl", **values)
