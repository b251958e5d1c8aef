"""The autotuner's entry point, and its result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from glbackend.autotune.search import create_trials, select_best_configs
from glbackend.autotune.tasks import TuningTask, enumerate_variants, find_tasks, validate_variants
from glbackend.autotune.trials import Configs, Trial, TuningModel, sample_interleaved, warm_up_device
from glbackend.onnx.session import InferenceSession
from glbackend.onnx.signature import validate_feeds
from glbackend.shader.tuning import save_best_configs

# Takes a phase's description. The context manager spans the phase, and yields `set_count(completed, total)`.
type ProgressReporter = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


class TaskResult(NamedTuple):
    node_names: list[str]
    valid_variant_count: int
    default_seconds: float
    tuned_seconds: float
    best_configs: Configs


class RejectedVariant(NamedTuple):
    node_name: str
    configs: Configs
    reason: str


class TuningResult(NamedTuple):
    tasks: list[TaskResult]
    rejected_variants: list[RejectedVariant]
    default_seconds: float  # of a whole run
    tuned_seconds: float
    path: Path  # of the tuning file


def _ignore_progress(description: str) -> AbstractContextManager[Callable[[int, int], None]]:
    return nullcontext(lambda completed, total: None)


def tune_model(
    session: InferenceSession,
    feeds: Mapping[str, Any],
    *,
    max_candidates: int,
    seconds: float,
    report_progress: ProgressReporter = _ignore_progress,
) -> TuningResult:
    """Find the fastest configuration of each of a model's kernels, and save it in the device's tuning file.

    Args:
        session: The model. It is unaffected: only backends that are created later read the file.
        feeds: An array for each required input, by name. The configurations apply to these shapes.
        max_candidates: The maximum number of candidates to try for each choice, including the default.
        seconds: The duration for which candidates are timed.
        report_progress: Called at the start of each phase.

    Returns:
        The timings, the best configurations and the rejected variants.

    Raises:
        OSError: The tuning file cannot be written.
        GLBackendError: The model cannot run on `feeds`.
    """

    def run_phase[Item](description: str, items: Sequence[Item], process_item: Callable[[Item], None]) -> None:
        with report_progress(description) as set_count:
            for index, item in enumerate(items):
                set_count(index, len(items))
                process_item(item)

    device = session.backend.device
    save_best_configs(device, {})  # fails early if the file cannot be written
    model = TuningModel(session.backend, session.executor.graph, validate_feeds(session.get_inputs(), feeds))
    with report_progress("finding tuning tasks"):
        tasks = find_tasks(model)
    run_phase("compiling candidates", tasks, lambda task: enumerate_variants(model, task, max_candidates))
    run_phase("validating candidates", tasks, lambda task: validate_variants(model, task))
    trials = create_trials(model, tasks)
    run_phase("planning trials", trials, Trial.submit_run)
    with report_progress("timing candidates"):
        warm_up_device(session, feeds)
        sample_interleaved(trials, seconds, Trial.sample_node_times)

    # Nodes that are timed separately do not overlap as they do in a run, so the time of a whole run decides.
    default_trial, tuned_trial = trials[0], Trial(model, select_best_configs(tasks, trials))
    with report_progress("timing the best configurations"):
        tuned_trial.submit_run()
        sample_interleaved([default_trial, tuned_trial], seconds / 2, Trial.sample_run_time)
    best_trial = min(default_trial, tuned_trial if tuned_trial.configs else default_trial, key=Trial.get_run_seconds)

    choice_names = {name for task in tasks for variant in task.variants for name in variant.search_spaces}
    return TuningResult(
        tasks=[_summarize_task(model, task, best_trial.configs) for task in tasks],
        rejected_variants=[
            RejectedVariant(model.display_names[task.labels[0]], variant.configs, variant.rejection_reason)
            for task in tasks
            for variant in task.variants
            if not variant.is_valid
        ],
        default_seconds=default_trial.get_run_seconds(),
        tuned_seconds=best_trial.get_run_seconds(),
        path=save_best_configs(device, {name: best_trial.configs.get(name) for name in sorted(choice_names)}),
    )


def _summarize_task(model: TuningModel, task: TuningTask, best_configs: Configs) -> TaskResult:
    selected = [variant for variant in task.variants if variant.configs.items() <= best_configs.items()]
    return TaskResult(
        node_names=[model.display_names[label] for label in task.labels],
        valid_variant_count=sum(variant.is_valid for variant in task.variants),
        default_seconds=task.default.seconds,
        tuned_seconds=min(variant.seconds for variant in selected),
        best_configs={name: config for variant in selected for name, config in variant.configs.items()},
    )
