"""GpuAcc's benchmarks run and report. No time is held to a limit."""

import json
from pathlib import Path

from ..cpu.models import convolve
from .harness import run_python


def test_each_batch_gets_a_row_with_its_work(gpu, model, tmp_path):
    convolve(model, model.input((1, 5, 5, 4)), 4, 8)
    (tmp_path / "small.tflite").write_bytes(model.build())
    script, saved = Path(__file__).parents[2] / "benchmarks" / "gpu.py", tmp_path / "figures.json"
    done = run_python(script, tmp_path / "small.tflite", "--seconds=0", "--batch=1", "--batch=3", "--json", saved)
    assert gpu.name in done.stdout
    rows = json.loads(saved.read_text())["results"]
    assert [(row["batch"], row["launches"], row["multiply_adds"]) for row in rows] == [(1, 1, 800), (3, 1, 2400)]


def test_a_plan_is_counted_without_a_run(gpu, model, tmp_path):
    model.op("CUMSUM", [model.op("EXP", [model.input((3, 4))]), 1])
    (tmp_path / "small.tflite").write_bytes(model.build())
    done = run_python(Path(__file__).parents[2] / "benchmarks" / "gpu_plans.py", tmp_path / "small.tflite")
    assert [cell.strip() for cell in done.stdout.splitlines()[2].split("|")[1:4]] == ["small", "1 CumulativeSum", "1"]
