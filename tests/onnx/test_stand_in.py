"""armpy.onnx in onnxruntime's place, and damaged files. Each needs a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from armpy.errors import RuntimeException

from .graphs import model_of, onnxruntime, ort

LIBRARY = """
import armpy.onnx; armpy.onnx.replace_onnxruntime()

import importlib.util, sys
import numpy as np
import onnxruntime
import onnxruntime.capi._pybind_state
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert importlib.util.find_spec("onnxruntime")
session = onnxruntime.InferenceSession(sys.stdin.buffer.read(), providers=onnxruntime.get_available_providers())
try:
    session.run(None, {"x": np.zeros(2, int)})
except InvalidArgument:
    print(session.run(None, {"x": np.float32([1, -2])})[0], session.placement()[0].backend)
"""


def test_a_library_that_imports_onnxruntime_gets_armpy():
    model = model_of("(float[2] x) => (y) { y = Neg(x) }").SerializeToString()
    result = subprocess.run([sys.executable, "-c", LIBRARY], input=model, capture_output=True, check=False)
    assert result.stdout.strip() == b"[-1.  2.] CpuAcc", result.stderr


def test_it_is_too_late_once_onnxruntime_is_imported():
    with pytest.raises(RuntimeException, match="imported already"):
        ort.replace_onnxruntime()
    assert sys.modules["onnxruntime"] is onnxruntime


def test_arm_nns_names_need_no_onnx():
    script = "import sys; sys.modules['onnx'] = None; from armpy import *; print(ITfLiteParser, 'IOnnxParser' in dir())"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stdout.endswith("False\n"), result.stderr


@pytest.mark.wide
def test_300_damaged_files_run_or_are_refused():
    tool = Path(__file__).parents[2] / "tools" / "fuzz_models.py"
    command = [sys.executable, tool, "--format", "onnx", "--count", "300"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    counts = json.loads(result.stdout)
    assert min(counts["ran"], counts["refused"]) > 50
