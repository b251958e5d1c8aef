"""`glbackend devices`: the devices and their limits."""

import dataclasses
from argparse import Namespace

from glbackend.backend import GLBackend
from glbackend.cli.console import Report, format_bytes, print_line

_JSON_KEYS = {"compute_unit_count": "cores"}  # the fields of `Device` whose JSON key differs


def run_command(arguments: Namespace) -> Report:
    devices = GLBackend.devices()
    default_device = min(devices, key=lambda device: device.software)
    return {
        "devices": [
            {
                **{_JSON_KEYS.get(name, name): value for name, value in dataclasses.asdict(device).items()},
                "extensions": sorted(device.extensions),
                "has_int64": device.has_int64,
                "default": device is default_device,
            }
            for device in devices
        ]
    }


def print_report(report: Report) -> None:
    for device in report["devices"]:
        print_line(f"{device['index']}: {device['name']}{' (default)' if device['default'] else ''}")
        properties = {
            "kind": "software renderer, on the CPU" if device["software"] else "GPU",
            "OpenGL": device["driver"],
            "buffers": f"{device['max_buffers']} per shader, of up to {format_bytes(device['max_buffer_bytes'])}",
            "images": f"{device['max_images']} per shader, of up to {device['max_image_side']} texels per side",
            "workgroups": f"{device['max_local_size']} invocations, {format_bytes(device['max_shared_bytes'])} shared",
            "64-bit types": "yes" if device["has_int64"] else "no",
        }
        for name, value in properties.items():
            print_line(f"   {name:14}{value}")
