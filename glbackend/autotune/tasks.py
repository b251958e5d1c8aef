"""Finds a model's tuning tasks, enumerates the variants of each, and validates their results."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from glbackend import functional
from glbackend.autotune.comparison import DEFAULT_TOLERANCE, FLOAT16_TOLERANCE, compare_arrays
from glbackend.autotune.trials import Configs, SearchSpaces, Trial, TuningModel, override_configs
from glbackend.core.spec import FLOAT16, FLOAT32
from glbackend.core.tensor import Tensor, read_array
from glbackend.errors import GLBackendError
from glbackend.ir.graph import Node, TensorData


@dataclass(eq=False)
class Variant:
    """Overrides one choice of a task, and then any nested choices that occur only under that override."""

    configs: Configs
    search_spaces: SearchSpaces = field(default_factory=dict)  # of every choice that occurs under `configs`
    rejection_reason: str = ""
    seconds: float = math.inf

    @property
    def is_valid(self) -> bool:
        return not self.rejection_reason

    def is_selected_by(self, model_configs: Configs) -> bool:
        """Return whether `model_configs`, which cover a whole model, make the task's nodes run as this variant."""
        return all(model_configs.get(name) == self.configs.get(name) for name in self.search_spaces)


@dataclass(eq=False)
class TuningTask:
    """The nodes that make the same choices, such as a network's layers of one shape."""

    labels: list[str] = field(default_factory=list)  # keys of `TuningModel.nodes`
    # One node for each signature, with its inputs from a real run: an epilogue makes a different program.
    test_cases: list[tuple[Node, list[TensorData | None]]] = field(default_factory=list)
    variants: list[Variant] = field(default_factory=list)

    @property
    def default(self) -> Variant:
        """The variant that overrides no choice."""
        return self.variants[0]


def find_tasks(model: TuningModel) -> list[TuningTask]:
    """Run `model` with the default configurations, and group its nodes by the choices that they make."""
    choices_by_label: defaultdict[str, set[str]] = defaultdict(set)
    for dispatch, _ in Trial(model, {}).profile_run(by_node=False):
        if dispatch.choices and dispatch.label in model.nodes:
            choices_by_label[dispatch.label].update(dispatch.choices)
    tasks: defaultdict[Hashable, TuningTask] = defaultdict(TuningTask)
    representatives: dict[Hashable, tuple[TuningTask, Node]] = {}
    for label, choice_names in choices_by_label.items():
        task, node = tasks[frozenset(choice_names)], model.nodes[label]
        task.labels.append(label)
        representatives.setdefault((task, node.make_signature()), (task, node))
    input_values = dict.fromkeys(x for _, node in representatives.values() for x in node.inputs if x)
    input_data = model.compute_values(list(input_values))
    for task, node in representatives.values():
        task.test_cases.append((node, [input_data[x] if x else None for x in node.inputs]))
    return list(tasks.values())


def enumerate_variants(model: TuningModel, task: TuningTask, max_candidates: int) -> None:
    """Add variants to `task` for the first `max_candidates` of each choice. Lowering one starts its compilation."""

    def add_variant(variant: Variant, outer_choices: Sequence[str]) -> None:
        task.variants.append(variant)
        with override_configs(model.backend, variant.configs) as variant.search_spaces:
            try:
                for node, inputs in task.test_cases:
                    model.create_lowering().lower_node(node, inputs)
            except GLBackendError as error:
                variant.rejection_reason = str(error)
                return
        for name, candidates in variant.search_spaces.items():
            for candidate in () if name in outer_choices else candidates[1:max_candidates]:
                add_variant(Variant({**variant.configs, name: candidate}), [*outer_choices, *variant.search_spaces])

    add_variant(Variant({}), [])


def validate_variants(model: TuningModel, task: TuningTask) -> None:
    """Reject each variant that fails to compile, or whose result differs from the default's."""

    def run_variant(variant: Variant, node: Node, inputs: list[TensorData | None]) -> list[TensorData]:
        with override_configs(model.backend, variant.configs):
            return model.create_lowering().run_node(node, inputs)

    for node, inputs in task.test_cases:
        expected_outputs = run_variant(task.default, node, inputs)
        has_float16 = any(x is not None and x.dtype == FLOAT16 for x in (*inputs, *expected_outputs))
        tolerance = FLOAT16_TOLERANCE if has_float16 else DEFAULT_TOLERANCE
        for variant in task.variants[1:]:
            try:
                outputs = run_variant(variant, node, inputs) if variant.is_valid else []
            except GLBackendError as error:
                variant.rejection_reason, outputs = str(error), []
            for actual, expected in zip(outputs, expected_outputs, strict=False):
                variant.rejection_reason = variant.rejection_reason or _describe_mismatch(actual, expected, tolerance)
                _clear_output(actual, expected)
    task.test_cases = []  # frees the inputs


def _clear_output(actual: TensorData, expected: TensorData) -> None:
    """Zero `actual`. Otherwise a later variant that writes nothing could reuse its memory, and appear correct."""
    if isinstance(actual, Tensor) and isinstance(expected, Tensor) and actual.allocation is not expected.allocation:
        actual.write(np.zeros(actual.shape, actual.dtype))


def _describe_mismatch(actual: TensorData, expected: TensorData, tolerance: float) -> str:
    """Return "" if the results match. The common case is decided on the device, to avoid large downloads."""
    is_float = actual.dtype.kind == "f"
    if is_float and isinstance(actual, Tensor) and isinstance(expected, Tensor) and actual.spec == expected.spec:
        reference = functional.astype(expected, FLOAT32)
        if _sum_squares(actual - reference) <= tolerance**2 * _sum_squares(reference) < math.inf:
            return ""
    comparison = compare_arrays(read_array(actual), read_array(expected), tolerance)
    return "" if comparison.matches else f"its result differs from the default's ({comparison.detail})"


def _sum_squares(x: Tensor) -> float:
    return float(functional.sum(functional.square(x)).numpy())
