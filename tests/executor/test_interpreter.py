import dataclasses

import numpy as np
import pytest

from glbackend import CheckError, GLBackend, InferenceSession
from glbackend.core.spec import FLOAT64
from glbackend.ops.registry import OP_DEFS
from tests.support.helpers import make_model, make_node

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("rule", [{"dtype": FLOAT64}, {"rank": 3}])
def test_wrong_type_rule_raises_in_the_validation_mode(monkeypatch, rule, is_folded):
    monkeypatch.setitem(OP_DEFS, "Flatten", dataclasses.replace(OP_DEFS["Flatten"], **rule))
    feeds, constants = ({}, {"x": X}) if is_folded else ({"x": X}, {})
    model = make_model([make_node("Flatten", "x", name="n")], feeds, constants)
    message = "output 0 of Flatten node 'n' has dtype float32 and rank 2, but"
    with GLBackend(checked=True) as backend, pytest.raises(CheckError, match=message):
        InferenceSession(model, backend=backend).run(None, feeds)
