"""Backends that imitate other devices, by the limits and the kernel family that they report."""

import dataclasses
import itertools

from glbackend import GLBackend

# No extensions, and the minimum limits that OpenGL 4.3 guarantees.
MINIMUM_LIMITS = {
    "extensions": frozenset(), "max_buffers": 8, "max_images": 8, "max_local_size": 1024, "max_shared_bytes": 32768,
    "max_groups": 65535, "max_buffer_bytes": 2**24, "max_view_texels": 65536, "max_image_side": 16384,
}  # fmt: skip
DEVICE_PROFILES = {
    "software": {"software": True},
    "gpu": {"software": False},
    "small": {
        "software": False,
        "compute_unit_count": 1,
        "max_groups": 7,
        "max_buffer_bytes": 4096,
        "max_buffers": 8,
        "max_images": 8,
    },
    "minimal": {"software": False, **MINIMUM_LIMITS},
}


def create_backends(device):
    """Return a backend for each device profile, with and without the validation mode."""
    return {key: create_backend(device, *key) for key in itertools.product(DEVICE_PROFILES, (True, False))}


def create_backend(device, profile, checked):
    return GLBackend(dataclasses.replace(device, **DEVICE_PROFILES[profile]), checked=checked)


def select_profile(seed):
    """Return the name of a device profile, and whether the validation mode is on."""
    return list(DEVICE_PROFILES)[seed % 3 if seed % 11 else 3], seed % 7 > 1
