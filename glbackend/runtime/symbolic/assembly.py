"""Assembles the command list of one shape from templates. Every new shape pays for this, so it has no loop by step."""

import functools
from collections.abc import Sequence
from itertools import chain, repeat
from operator import gt
from typing import Any, NamedTuple

from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.gl.api import Call
from glbackend.gl.command_list import FLUSH_AFTER_DISPATCH_COUNTS, CommandList
from glbackend.gl.memory import Allocation
from glbackend.gl.uniforms import UniformBuffer
from glbackend.runtime.symbolic.layout import Layout, Reservation, Results
from glbackend.runtime.symbolic.variant import Variant


class Stage(NamedTuple):
    """Consecutive steps. The device runs them while the host evaluates the next stage's formulas."""

    steps: slice
    call_indices: tuple[int, ...]  # of the distinct calls of its steps
    get_results: TupleGetter  # selects the entries of those calls
    outputs: list[tuple[int, int, int]]  # those that it allocates: the index of the argument, the call and its output


class _Template(NamedTuple):
    """The part of a stage that depends on its variants, but on no size."""

    capacities: list[int]  # for the byte counts of all variants
    uniform_ranges: list[tuple[int, int, int]]  # for the dispatches of all variants
    constants: list[Allocation]
    static_calls: list[Call]
    order_calls: TupleGetter  # takes the binds of `uniform_ranges`, the launches, and `static_calls`


class CommandListBuilder:
    """`results` and `call_arguments` have an entry for each distinct call, and must cover a stage when it is added."""

    def __init__(self, layout: Layout, results: Results, call_arguments: Sequence[tuple[int, ...]]) -> None:
        self.layout, self._list_dispatches = layout, functools.partial(layout.list_dispatches, results, call_arguments)
        self._results, self._gl = results, layout.bindings.queue.context.gl
        self._calls: list[Call] = []
        self._uniform_buffers: list[UniformBuffer] = []
        self._constants: list[Allocation] = []
        self._stage_start = 0

    def add_stage(self, stage: Stage) -> bool:
        """Return False, and add nothing, if the layout has too little capacity."""
        layout, results = self.layout, stage.get_results(self._results)
        _, variants, byte_counts, blocks, grids = zip(*results, strict=True)
        template = layout.templates.get_if_present(key := (stage.steps.start, variants))
        if template is None:
            if not all(map(Reservation.has_capacity, stage.get_results(layout.reservations), results)):
                return False
            template = _make_template(layout, stage, variants)
            if all(variant.table for variant in variants):  # a concrete variant is not used again
                layout.templates.get_or_create(key, lambda: template)
        elif any(map(gt, chain.from_iterable(byte_counts), template.capacities)):
            return False
        if stage.steps.start in FLUSH_AFTER_DISPATCH_COUNTS:
            self._calls.append((self._gl.Flush, ()))
        self._stage_start = len(self._calls)
        if template.uniform_ranges:
            self._uniform_buffers.append(buffer := layout.backend.uniforms.upload(b"".join(blocks)))
            binds = zip(repeat(buffer.bind_range), template.uniform_ranges)
            launches = zip(repeat(self._gl.DispatchCompute), chain.from_iterable(grids))
            self._calls += template.order_calls([*binds, *launches, *template.static_calls])
            self._constants += template.constants
        return True

    def build(self, last_steps: slice | None = None) -> CommandList:
        """Return the command list of all stages, or else of the last one, which has `last_steps`."""
        calls = self._calls[self._stage_start :] if last_steps else self._calls
        list_dispatches = functools.partial(self._list_dispatches, last_steps or slice(None))
        return CommandList(self.layout.bindings, calls, self._uniform_buffers, list_dispatches, self._constants)


def _make_template(layout: Layout, stage: Stage, variants: Sequence[Variant]) -> _Template:
    capacities: list[int] = []
    uniform_ranges: list[tuple[int, int, int]] = []
    first_dispatches, offset = {}, 0
    for call_index, variant in zip(stage.call_indices, variants, strict=True):
        capacities += layout.reservations[call_index].capacities[: len(variant.byte_counts)]
        first_dispatches[call_index] = variant, len(uniform_ranges)
        for size in variant.block_sizes:
            uniform_ranges.append((0, offset, size))
            offset += size
    static_calls: list[Any] = []
    order: list[int] = []
    dispatch_count = len(uniform_ranges)
    for placed in layout.placed_steps[stage.steps]:
        variant, first_index = first_dispatches[placed.call_index]
        segments = placed.segments.get(variant) or layout.build_segments(placed, variant)
        for index, segment in enumerate(segments, first_index):
            start = 2 * dispatch_count + len(static_calls)
            order += *range(start, start + len(segment)), index, dispatch_count + index
            static_calls += segment
    constants = [constant for variant in variants for constant in variant.constants]
    return _Template(capacities, uniform_ranges, constants, static_calls, make_tuple_getter.__wrapped__(*order))
