"""Packs the variants of all tuning tasks into trials, and selects the best configurations from their timings."""

import math
from collections.abc import Sequence

from glbackend.autotune.tasks import TuningTask, Variant
from glbackend.autotune.trials import Configs, Trial, TuningModel

# Relative to the default. A smaller speedup may be noise, and a default shares its program with more layers.
_MAX_TIME_RATIO = 0.98


def create_trials(model: TuningModel, tasks: Sequence[TuningTask]) -> list[Trial]:
    """Return few trials that cover every valid variant: each runs one of every task. The first runs the defaults."""
    # In an assignment, None pins a choice to its default.
    assignments: list[dict[str, str | None]] = [{name: None for task in tasks for name in task.default.search_spaces}]
    for variant in (variant for task in tasks for variant in task.variants[1:] if variant.is_valid):
        required = {name: variant.configs.get(name) for name in variant.search_spaces}
        for assignment in assignments:
            if all(assignment.get(name, config) == config for name, config in required.items()):
                assignment.update(required)
                break
        else:
            assignments.append(required)
    return [Trial(model, {name: config for name, config in x.items() if config}) for x in assignments]


def select_best_configs(tasks: Sequence[TuningTask], trials: Sequence[Trial]) -> Configs:
    """Set each variant's `seconds` from the node times that `trials` sampled, and return the best configurations."""
    for task in tasks:
        for variant in task.variants:
            matching_trials = (trial for trial in trials if variant.is_valid and variant.is_selected_by(trial.configs))
            variant.seconds = min((trial.get_node_seconds(task.labels) for trial in matching_trials), default=math.inf)
    best_configs: dict[str, str] = {}
    # Where tasks share a choice, the slowest task decides it.
    for task in sorted(tasks, key=lambda task: task.default.seconds):
        for variant in _select_best_variants(task):
            best_configs.update(variant.configs)
    return best_configs


def _select_best_variants(task: TuningTask) -> list[Variant]:
    """Return the fastest variant, and the fastest of each other choice that is independent of those selected."""
    selected: list[Variant] = []
    for variant in sorted(task.variants, key=lambda variant: variant.seconds):
        is_faster = variant.seconds < _MAX_TIME_RATIO * task.default.seconds
        if is_faster and all(_are_independent(variant, other) for other in selected):
            selected.append(variant)
    return selected


def _are_independent(first: Variant, second: Variant) -> bool:
    """Return whether the variants override different choices, each of which still occurs under the other variant."""
    first_name, second_name = next(iter(first.configs)), next(iter(second.configs))
    return first_name != second_name and first_name in second.search_spaces and second_name in first.search_spaces
