import itertools

import numpy as np

from tests.support.helpers import check_against_onnxruntime, make_node


def test_identical_partitions_share_plans_but_not_values(backend):
    nodes, names = [], ["x", "a", "b", "c", "y"]
    for x, y in itertools.pairwise(names):
        nodes += [make_node("Greater", f"{x} zero", f"{y}.kept"), make_node("Compress", f"{x} {y}.kept", f"{y}.left")]
        nodes.append(make_node("Sub", f"{y}.left {'step' if y != 'y' else 'other'}", y))
    constants = {"zero": np.float32(0), "step": np.float32([0.25]), "other": np.float32([2])}
    for feed in (np.linspace(-1, 1, 40, dtype=np.float32), np.linspace(5, 6, 40, dtype=np.float32)):
        session = check_against_onnxruntime(backend, nodes, {"x": feed}, constants, names[1:])
    assert len({id(partition.plans) for partition in session.executor._bound_partitions}) == 3  # of five


def test_independent_counts_are_downloaded_together(backend, rng):
    nodes = [make_node("Greater", "x zero", "high"), make_node("NonZero", "high", "a"), make_node("Neg", "a", "y")]
    nodes += [make_node("Less", "x zero", "low"), make_node("NonZero", "low", "b"), make_node("NonZero", "b", "z")]
    feeds, constants = {"x": rng.standard_normal(50, np.float32)}, {"zero": np.float32(0)}
    session = check_against_onnxruntime(backend, nodes, feeds, constants, ["y", "z"])
    assert [len(partition.downloads) for partition in session.executor.partitions] == [0, 2, 1]
