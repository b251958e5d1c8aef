"""`glbackend tune`: runs the autotuner, and reports its result."""

from argparse import Namespace

from glbackend.autotune.tuner import tune_model
from glbackend.cli.console import Report, print_line, print_note, print_table, show_progress
from glbackend.cli.sessions import load_and_run_model


def run_command(arguments: Namespace) -> Report:
    session, feeds, _, report = load_and_run_model(arguments)
    result = tune_model(
        session, feeds, max_candidates=arguments.candidates, seconds=arguments.seconds, report_progress=show_progress
    )
    for variant in result.rejected_variants:
        print_note(f"rejected {variant.configs} for {variant.node_name}: {variant.reason}")
    return {
        **report,
        "sites": [
            {
                "nodes": task.node_names,
                "candidates": task.valid_variant_count,
                "default_us": 1e6 * task.default_seconds,
                "tuned_us": 1e6 * task.tuned_seconds,
                "winners": task.best_configs,
            }
            for task in result.tasks
        ],
        "rejected": [
            {"node": variant.node_name, "choices": variant.configs, "fault": variant.reason}
            for variant in result.rejected_variants
        ],
        "default_ms": 1e3 * result.default_seconds,
        "tuned_ms": 1e3 * result.tuned_seconds,
        "file": str(result.path),
    }


def print_report(report: Report) -> None:
    rows = [
        (
            task["candidates"],
            f"{task['default_us']:,.1f}",
            f"{task['tuned_us']:,.1f}",
            len(task["nodes"]),
            task["nodes"][0],
        )
        for task in report["sites"]
    ]
    print_table([">candidates", ">default us", ">tuned us", ">nodes", "first node"], rows)
    print_line(
        f"A run on {report['device']} takes {report['tuned_ms']:.3f} ms tuned, "
        f"and {report['default_ms']:.3f} ms with the defaults."
    )
    print_line(f"Saved the best configurations in {report['file']}")
