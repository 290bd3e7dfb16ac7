import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import time

import click
import dask
import numpy as np
import pytest
from distributed import LocalCluster

from armpy import BackendRegistryInstance
from armpy.cli import jobs
from armpy.cli.commands import batch as command

COUNT = 40
EXPECTED = sorted((f"{n % 2}/{n}.txt", [-n, -1]) for n in range(COUNT))


@pytest.fixture
def batch(armpy, m, write, tmp_path, monkeypatch):
    m.op("NEG", [m.input((2,))])
    write("m.tflite", m)
    for number in range(COUNT):
        write(f"in/{number % 2}/{number}.txt", f"{number} 1")
    monkeypatch.chdir(tmp_path)
    return lambda *options: armpy("batch", "m.tflite", "in", "--json", *options)


def results():
    with open("results.jsonl") as lines:
        return sorted((r["file"], r.get("error") or r["outputs"][0]["first"]) for r in map(json.loads, lines))


def after_ten_results(monkeypatch, action):
    def progress(outcomes, title, total):
        for number, outcome in enumerate(outcomes):
            if number == 10:
                action()
            yield outcome

    monkeypatch.setattr(command, "progress", progress)


def test_bad_files_are_reported_the_rest_go_on_and_the_next_run_tries_them_again(batch, write, tmp_path):
    write("in/0/0.txt", "1 2 3"), write("in/cut.npy", b"\x93NUM"), write("in/.hidden.txt", ""), write("in/notes.md", "")
    (tmp_path / "in/gone.txt").symlink_to("nowhere")
    result = batch()
    assert (result.status, sorted(json.loads(result.out)["failed"])) == (1, ["0/0.txt", "cut.npy", "gone.txt"])
    assert results()[1:-2] == EXPECTED[1:]
    write("in/0/0.txt", "0 1")
    assert json.loads(batch().out)["done"] == 1
    assert results()[:-2] == EXPECTED


def test_it_resumes_after_an_interruption_in_the_middle_of_a_line(batch, monkeypatch):
    with monkeypatch.context() as patch:
        after_ten_results(patch, lambda: signal.raise_signal(signal.SIGINT))
        assert batch().status == 130
    os.truncate("results.jsonl", os.path.getsize("results.jsonl") - 20)
    assert batch().json["done_earlier"] == 9
    assert results() == EXPECTED


def test_a_linked_folder_is_counted_as_passed_over(batch, write, tmp_path):
    (tmp_path / "in/more.txt").symlink_to(write("elsewhere/1.txt", "1 1").parent)
    assert (batch().json["passed_over"], batch("--glob", "*").json["passed_over"]) == (1, 1)
    assert results() == EXPECTED


def test_resumed_results_keep_their_permissions(batch):
    batch()
    os.chmod("results.jsonl", 0o600)
    batch()
    assert os.stat("results.jsonl").st_mode & 0o777 == 0o600


def test_only_a_changed_file_is_done_again(batch, write):
    batch()
    write("in/0/0.txt", "-70 1")
    assert batch().json["done"] == 1
    assert results() == [("0/0.txt", [70, -1]), *EXPECTED[1:]]


def test_results_of_other_options_are_kept_unless_it_restarts(batch):
    batch()
    assert "--restart" in batch("--top", 1).failure()
    assert "--restart" in batch("--option", "CpuAcc.FastMathEnabled=true").failure()
    assert results() == EXPECTED
    assert batch("--top", 1, "--restart", "--glob", "1/*").json["done"] == len(results()) == COUNT // 2


@pytest.mark.parametrize("text", ["my notes\n", "my notes", '{"a": 1}\n'])
def test_another_kind_of_file_is_not_overwritten(batch, write, text):
    path = write("results.jsonl", text)
    assert "not a file of results" in batch().failure()
    assert path.read_text() == text


def test_two_batches_do_not_share_a_file(batch):
    with open("results.jsonl", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another batch" in batch().failure()


@pytest.mark.parametrize(("pattern", "count"), [("*.txt", 42), ("**/*.txt", 42), ("1/**/*.txt", 21), ("top.txt", 1)])
def test_a_pattern_matches_at_any_depth(batch, write, pattern, count):
    write("in/top.txt", "1 2"), write("in/1/a/b/deep.txt", "1 2")
    assert batch("--glob", pattern).json["done"] == count


@pytest.mark.parametrize("arguments", [("--glob", "/in/*"), ("--glob", "."), ("--save", "in")])
def test_a_misused_option_is_named(batch, arguments):
    assert batch(*arguments).failure().startswith(("armpy: --", "armpy: in has no file that matches"))


def test_a_link_that_cannot_be_followed_fails_alone(batch, tmp_path):
    (tmp_path / "in/link.txt").symlink_to("long" * 100)
    report = json.loads(batch().out)
    assert (report["done"], list(report["failed"])) == (COUNT, ["link.txt"])


def test_saved_outputs_are_not_taken_for_inputs(batch, tmp_path):
    assert [batch("--save", "in/out").json["done"] for _ in range(2)] == [COUNT, 0]
    assert np.load(next(tmp_path.glob("in/out/1/7.txt/0_*.npy"))).tolist() == [-7, -1]


def test_no_file_sees_the_state_that_another_left(armpy, m, write, tmp_path):
    m.op("RNN", [m.input((1, 1)), [[1.0]], [[1.0]], [0.0], m.variable((1, 1))])
    write("in/a.txt", "3"), write("in/b.txt", "3")
    armpy("batch", write("m.tflite", m), tmp_path / "in", "--results", tmp_path / "r")
    assert [json.loads(line)["outputs"][0]["first"] for line in (tmp_path / "r").read_text().splitlines()] == [[3], [3]]


def test_a_scheduler_that_cannot_be_reached_is_one_line(batch):
    assert "tcp://HOST:8786" in batch("--scheduler", "nonsense://").failure()
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        deaf.bind(("127.0.0.1", 0))
        assert "connect" in batch("--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}").failure()


def cluster(**options):
    options.setdefault("n_workers", 2)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    return LocalCluster(protocol="tcp://", scheduler_kwargs={"dashboard": False}, **local, **options)


def test_each_worker_of_a_cluster_loads_the_model_once(batch, write, monkeypatch):
    loads, load = [], jobs.Predictor
    monkeypatch.setattr(jobs, "Predictor", lambda model, **options: loads.append(model) or load(model, **options))
    write("in/bad.txt", "x")
    with cluster(processes=False, threads_per_worker=2) as running:
        assert batch("--scheduler", running.scheduler_address).status == 1
        assert not any(name.startswith("armpy") for worker in running.workers.values() for name in worker.plugins)
    assert results() == [*EXPECTED, ("bad.txt", "bad.txt, line 1: 'x' is not a number")]
    assert len(loads) == 1 + 2  # the client checks it first


def test_a_worker_that_is_killed_midway_loses_and_doubles_no_result(batch, monkeypatch):
    with cluster(processes=True, threads_per_worker=1) as running:
        victim = running.workers[0].pid
        after_ten_results(monkeypatch, lambda: os.kill(victim, signal.SIGKILL))
        assert batch("--scheduler", running.scheduler_address).json["done"] == COUNT
        deadline = time.monotonic() + 60
        while running.workers[0].pid == victim and time.monotonic() < deadline:  # the batch may end before the restart
            time.sleep(0.1)
        assert running.workers[0].pid != victim
    assert results() == EXPECTED


# Its answers differ from CpuAcc's, which shows where a file ran.
SCALING_BACKEND = """
from armpy.backends.ref import RefBackend
from armpy.backends.workloads import IWorkload
from .factor import FACTOR

class Scale(IWorkload):
    def __init__(self, inputs, outputs):
        self.x, self.y = inputs[0], outputs[0]
    def Execute(self):
        self.y.Map()[...] = FACTOR * self.x.Map()

class BackendFactory(RefBackend):
    def GetId(self):
        return "Scaling"
    def CreateLayerWorkload(self, layer, inputs, outputs):
        return Scale(inputs, outputs)

def GetBackendId():
    return "Scaling"
"""


def test_each_job_brings_its_own_dynamic_backend_to_the_workers(batch, write):
    with cluster(n_workers=1, processes=True, threads_per_worker=2) as running:

        def run(folder, factor):
            write(f"{folder}/scaling_backend/__init__.py", SCALING_BACKEND)
            write(f"{folder}/scaling_backend/factor.py", factor)
            options = "--dynamic-backends-path", folder, "--backends", "Scaling,CpuAcc", "--restart"
            try:
                return batch("--scheduler", running.scheduler_address, *options)
            finally:
                BackendRegistryInstance().Deregister("Scaling")

        for factor in (3, 5):
            assert run(factor, f"FACTOR = {factor}").json["done"] == COUNT
            assert results() == [(name, [-factor * x for x in values]) for name, values in EXPECTED]
        only_here = f"import os\nassert os.getpid() == {os.getpid()}, 'no driver'\nFACTOR = 1"
        assert "cannot load the job: AssertionError: no driver" in run("broken", only_here).failure()


def test_it_says_that_it_waits_for_a_worker_and_goes_on_when_one_joins(batch, monkeypatch):
    with cluster(n_workers=0, processes=False) as running:

        def echo_and_add_a_worker(text, echo=click.echo, **where):
            echo(text, **where)
            if "waiting" in text:
                running.scale(1)

        monkeypatch.setattr(click, "echo", echo_and_add_a_worker)
        result = batch("--scheduler", running.scheduler_address)
    assert result.err.count("waiting for a worker") == 1
    assert (result.status, results()) == (0, EXPECTED)


def test_sigterm_leaves_no_model_on_the_cluster(batch):
    with cluster(n_workers=0, processes=False) as running:
        arguments = ["-m", "armpy", "batch", "m.tflite", "in", "--scheduler", running.scheduler_address]
        with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
            try:
                deadline = time.monotonic() + 60
                while not running.scheduler.tasks and time.monotonic() < deadline:
                    time.sleep(0.02)
                assert any(name.startswith("armpy") for name in running.scheduler.worker_plugins)
                process.terminate()
                assert process.communicate(timeout=60)[1].endswith("armpy: stopped by SIGTERM\n")
            finally:
                process.kill()
        assert process.returncode == 128 + signal.SIGTERM
        assert not any(name.startswith("armpy") for name in running.scheduler.worker_plugins)
