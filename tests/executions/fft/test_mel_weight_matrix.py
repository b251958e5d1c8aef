import numpy as np
import pytest

from tests.support.helpers import check_against_onnxruntime, make_node


@pytest.mark.parametrize("arguments", [(80, 400, 16000, 0.0, 8000.0), (13, 511, 22050, 133.0, 6855.5)])
@pytest.mark.parametrize("element_type", [1, 11])
def test_mel_weight_matrix_matches_onnxruntime(backend, arguments, element_type):
    constants = dict(zip("abcde", [*np.int64(arguments[:3]), *np.float32(arguments[3:])], strict=True))
    mel = make_node("MelWeightMatrix", "a b c d e", output_datatype=element_type)
    check_against_onnxruntime(backend, [mel], {}, constants, tolerance=1e-7)
