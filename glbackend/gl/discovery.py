"""Device enumeration and selection."""

import functools
import logging
from collections.abc import Iterator

from glbackend.errors import DriverError, InvalidArgumentError
from glbackend.gl.context import Context, HeadlessContext, mark_driver_used
from glbackend.gl.device import Device
from glbackend.gl.platforms import INSTALL_ADVICE, get_native_platform

_log = logging.getLogger("glbackend")


def _open_usable_contexts() -> Iterator[Context]:
    """Yield a context on each usable device, which the caller must close or keep. Raise if there is none."""
    mark_driver_used()
    device_count = get_native_platform().get_device_count()
    failures = []
    for index in range(device_count):
        try:
            yield HeadlessContext(index)
        except DriverError as error:
            failures.append(str(error))
    if len(failures) == device_count:
        reasons = "; ".join(failures) or "no driver reports a device"
        raise DriverError(f"No usable OpenGL device: {reasons}. {INSTALL_ADVICE}")


def list_devices() -> list[Device]:
    """Return the devices that have OpenGL 4.3 or later."""
    devices = []
    for context in _open_usable_contexts():
        devices.append(context.device)
        context.close()
    return devices


def open_context(selector: Device | int | str | None) -> Context:
    """Open a device by its index or part of its name. None selects the first GPU, or else a software renderer."""
    if isinstance(selector, Device):
        context: Context = HeadlessContext(selector.index)
        context.device = selector
        return context
    unmatched = []
    for context in _open_usable_contexts():
        if _matches_selector(context.device, selector):
            return context
        unmatched.append(context.device)
        context.close()
    if selector is not None:
        choices = ", ".join(f"{device.index}: {device.name}" for device in unmatched)
        raise InvalidArgumentError(f"no device matches {selector!r}; the devices are {choices}")
    _warn_software_renderer(unmatched[0].name)
    return HeadlessContext(unmatched[0].index)


def _matches_selector(device: Device, selector: int | str | None) -> bool:
    if selector is None:
        return not device.software
    return selector.lower() in device.name.lower() if isinstance(selector, str) else selector == device.index


@functools.cache
def _warn_software_renderer(name: str) -> None:
    _log.warning("glbackend found no GPU and runs on the CPU, with %s.", name)
