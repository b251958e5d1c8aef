import numpy as np
import pytest

from glbackend import GLBackendError
from tests.support.helpers import assert_matches, make_node, make_random_array
from tests.support.nodes import run_nodes


def run_einsum(backend, equation, arrays):
    feeds = {f"x{index}": array for index, array in enumerate(arrays)}
    return run_nodes(backend, [make_node("Einsum", " ".join(feeds), equation=equation)], feeds)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij->ji", [(3, 4)]),
        ("bA", [(3, 4)]),
        ("ijk->j", [(3, 4, 5)]),
        ("...ii ->...i", [(2, 5, 5)]),
        ("ii", [(5, 5)]),
        ("->", [()]),
        ("i,i", [(7,), (7,)]),
        ("i,j->ji", [(3,), (4,)]),
        (",ij->ij", [(), (3, 4)]),
        ("bhqd,bhkd->bqhk", [(2, 3, 5, 8), (2, 3, 6, 8)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 6)]),
        ("ij,jk->ik", [(3, 1), (4, 5)]),
        ("ijx,jk,kl,l->i", [(3, 4, 2), (4, 5), (5, 6), (6,)]),
        ("i,i,i->", [(5,), (5,), (5,)]),
        ("ij,jk->ik", [(3, 0), (0, 5)]),
        ("iij,jk->ik", [(0, 0, 3), (3, 5)]),
    ],
)
def test_einsum_matches_numpy(backend, rng, equation, shapes):
    arrays = [make_random_array(rng, shape) for shape in shapes]
    assert_matches(run_einsum(backend, equation, arrays), [np.asarray(np.einsum(equation, *arrays))])


def test_einsum_of_integers_is_exact(backend, rng):
    arrays = [make_random_array(rng, shape, np.int64) for shape in [(3, 4, 2), (4, 5)]]
    assert_matches(run_einsum(backend, "ijx,jk->ki", arrays), [np.einsum("ijx,jk->ki", *arrays)])


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "for 2 input"),
        ("i1,jk", "not an equation"),
        ("i,jk", "does not fit"),
        ("ij,ik", "do not fit"),
        ("ij,jk->z", "no input"),
    ],
)
def test_einsum_rejects_invalid_equations(backend, equation, message):
    with pytest.raises(GLBackendError, match=message):
        run_einsum(backend, equation, [np.ones((2, 3), np.float32), np.ones((3, 4), np.float32)])
