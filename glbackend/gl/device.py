"""A device's identity, limits and extensions."""

from dataclasses import dataclass, field

import moderngl

from glbackend.gl.api import Functions

_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "microsoft basic render")
_SM_COUNT_NV = 0x933B
_LLVMPIPE_LOOP_LIMIT = 65535
_DEFAULT_COMPUTE_UNIT_COUNT = 32  # a mid-range GPU, for drivers that do not report the count


@dataclass(frozen=True)
class Device:
    """An OpenGL device and its limits. `GLBackend` also accepts a copy with lower limits, and stays within them.

    Attributes:
        index: The index among the driver's devices, or −1 for an application's context.
        name: The renderer's name.
        driver: The OpenGL version string, which names the driver.
        software: Whether the device is a software renderer, which selects the kernels written for CPUs.
        compute_unit_count: The number of NVIDIA multiprocessors or AMD compute units; 32 if it is not reported.
        loop_limit: The number of iterations in one invocation, summed over all loops, after which the driver silently
            ends every loop. None if there is no limit.
        max_groups: The maximum number of workgroups along one axis of a dispatch.
        max_local_size: The maximum number of invocations in a workgroup.
        max_shared_bytes: The maximum size of a workgroup's shared memory.
        max_buffer_bytes: The maximum size of one SSBO binding.
        max_buffers: The maximum number of SSBOs in one shader.
        max_images: The maximum number of images in one shader.
        max_image_side: The maximum width and height of a texture.
        max_view_texels: The maximum number of texels in a buffer texture.
        alignment: The alignment in bytes of every bound buffer range.
        extensions: The names of the supported OpenGL extensions.
        checked: Whether the validation mode is on.
    """

    index: int
    name: str
    driver: str
    software: bool
    compute_unit_count: int
    loop_limit: int | None
    max_groups: int
    max_local_size: int
    max_shared_bytes: int
    max_buffer_bytes: int
    max_buffers: int
    max_images: int
    max_image_side: int
    max_view_texels: int
    alignment: int
    extensions: frozenset[str] = field(repr=False)
    checked: bool = False

    @property
    def has_int64(self) -> bool:
        """Whether shaders have 64-bit integers, which tensors of any 64-bit dtype need."""
        return "GL_ARB_gpu_shader_int64" in self.extensions

    @property
    def has_narrow_integers(self) -> bool:
        """Whether shaders have `uint8_t` and `uint16_t`."""
        return "GL_NV_gpu_shader5" in self.extensions


def query_device(index: int, context: moderngl.Context, gl: Functions) -> Device:
    """Query the limits of the current context."""
    name = str(context.info["GL_RENDERER"])
    extensions = frozenset(context.extensions)
    is_nvidia = "GL_NV_shader_thread_group" in extensions
    return Device(
        index=index,
        name=name,
        driver=str(context.info["GL_VERSION"]),
        software=any(renderer in name.lower() for renderer in _SOFTWARE_RENDERERS),
        compute_unit_count=gl.get_integer(_SM_COUNT_NV) if is_nvidia else _DEFAULT_COMPUTE_UNIT_COUNT,
        loop_limit=_LLVMPIPE_LOOP_LIMIT if "llvmpipe" in name else None,
        max_groups=gl.get_integer(0x91BE, 0),  # MAX_COMPUTE_WORK_GROUP_COUNT
        max_local_size=gl.get_integer(0x90EB),  # MAX_COMPUTE_WORK_GROUP_INVOCATIONS
        max_shared_bytes=gl.get_integer(0x8262),  # MAX_COMPUTE_SHARED_MEMORY_SIZE
        max_buffer_bytes=gl.get_integer(0x90DE),  # MAX_SHADER_STORAGE_BLOCK_SIZE
        max_buffers=gl.get_integer(0x90DB),  # MAX_COMPUTE_SHADER_STORAGE_BLOCKS
        max_images=min(gl.get_integer(0x91BD), gl.get_integer(0x8F38)),  # MAX_COMPUTE_IMAGE_UNIFORMS, MAX_IMAGE_UNITS
        max_image_side=gl.get_integer(0x0D33),  # MAX_TEXTURE_SIZE
        max_view_texels=gl.get_integer(0x8C2B),  # MAX_TEXTURE_BUFFER_SIZE
        # The offset alignments of SSBOs, uniform buffers and buffer textures; 256 also aligns cache lines.
        alignment=max(256, gl.get_integer(0x90DF), gl.get_integer(0x8A34), gl.get_integer(0x919F)),
        extensions=extensions,
    )
