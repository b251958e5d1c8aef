import runpy
from pathlib import Path

import onnx
import pytest


@pytest.mark.skipif(not onnx.__version__.startswith("1.24."), reason="each version of onnx defines different operators")
def test_operator_table_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "operator_table.py"))
    assert script["PAGE_PATH"].read_text(encoding="utf-8") == script["render_page"](), (
        "run python scripts/operator_table.py"
    )
