import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_page_of_layers_and_operators_is_up_to_date_and_needs_no_opencl(tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise ImportError")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    tool = Path(__file__).parents[2] / "tools" / "write_operators.py"
    result = subprocess.run(
        [sys.executable, tool, "--check"], capture_output=True, text=True, check=False, env=environment
    )
    assert result.returncode == 0, result.stderr


def test_the_page_of_onnx_operators_is_up_to_date():
    pytest.importorskip("onnx")
    tool = Path(__file__).parents[2] / "tools" / "write_onnx_operators.py"
    result = subprocess.run([sys.executable, tool, "--check"], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
