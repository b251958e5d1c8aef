"""The limit that some drivers put on the loop iterations of one invocation."""

from glbackend.errors import UnsupportedError
from glbackend.gl.device import Device


def check_loop_limit(device: Device, item_count: int, iterations_per_item: int, description: str) -> None:
    """Raise `UnsupportedError` if a loop over `item_count` items would exceed the driver's limit, where it has one."""
    if device.loop_limit and item_count > (max_count := device.loop_limit // iterations_per_item):
        raise UnsupportedError(f"{item_count:,} {description} are over {device.name}'s limit of {max_count:,}")
