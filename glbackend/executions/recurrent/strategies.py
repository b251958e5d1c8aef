"""The strategies for running a recurrent layer, and the rule that picks the default. The autotuner tries the rest."""

from collections.abc import Collection

from glbackend.core.integer_math import ceil_div
from glbackend.executions.recurrent.cell import RecurrentCell
from glbackend.gl.device import Device

# Tuning files store these strings, so they must not change.
PERSISTENT = "at once"  # one dispatch for all steps, with a workgroup for each sequence
FUSED_STEPS = "whole steps"  # one dispatch for each stage of each step
UNFUSED_STEPS = "products"  # a GEMM and an update for each stage of each step

FUSED_TILE_BATCH = 4  # the sequences that share a workgroup of recurrent/fused_step.comp, and so its weight loads

# Bytes of weights for each compute unit and stage.
_MAX_PERSISTENT_BYTES = 448 * 2**10  # one workgroup reads this many in about the time of a dispatch
_MAX_FUSED_BYTES = 256 * 2**10  # beyond it, the GEMM kernel's higher bandwidth pays for its own dispatch
_MAX_RELOADED_BYTES = 56 * 2**10  # likewise, for the weights that later batch tiles load again


def rank_strategies(
    supported: Collection[str], device: Device, cell: RecurrentCell, batch_size: int, weight_bytes: int
) -> list[str]:
    """Return the `supported` strategies, the default first. `weight_bytes` is the size of one direction's R."""
    stage_count, total_bytes = len(cell.stage_gates), weight_bytes * cell.direction_count
    reloaded_bytes = total_bytes * (ceil_div(batch_size, FUSED_TILE_BATCH) - 1)
    fuses = (
        FUSED_STEPS in supported
        and total_bytes <= _MAX_FUSED_BYTES * stage_count * device.compute_unit_count
        and reloaded_bytes <= _MAX_RELOADED_BYTES * stage_count * device.compute_unit_count
    )
    ranked = [FUSED_STEPS, UNFUSED_STEPS] if fuses else [UNFUSED_STEPS, FUSED_STEPS]

    wave_count = ceil_div(cell.direction_count * batch_size, device.compute_unit_count)
    saved_dispatches = 1 if fuses else 2
    persists = weight_bytes * wave_count <= _MAX_PERSISTENT_BYTES * stage_count * saved_dispatches
    ranked = [PERSISTENT, *ranked] if persists else [*ranked, PERSISTENT]
    return [strategy for strategy in ranked if strategy in supported]
