"""Run a model on CpuAcc in every way that must not change its result, and hold that result against CpuRef's."""

import contextlib
import os
from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.backends.compiler import memory
from armpy.backends.compiler.places import Place
from armpy.backends.cpu import table
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.machine import chosen_variant, runnable_instruction_sets
from armpy.conformance.compare import compare

from .guards import Guarded, guarded_bytes, guarded_copy


class Loaded:
    """A model on one backend, with no fallback."""

    def __init__(self, content, backend="CpuAcc", threads=1):
        self.runtime = ann.IRuntime()
        network = ann.ITfLiteParser().CreateNetworkFromBinary(content)
        options = ann.OptimizerOptions(m_ModelOptions={"CpuAcc": {"NumberOfThreads": threads}})
        optimized, _ = ann.Optimize(network, [backend], self.runtime.GetDeviceSpec(), options)
        self.id, _ = self.runtime.LoadNetwork(optimized)
        self.infos = [self.runtime.GetOutputTensorInfo(self.id, i) for i in range(len(optimized.program.outputs))]

    def run(self, feed, into=None):
        outputs = [ann.Tensor(info, into and into[index]) for index, info in enumerate(self.infos)]
        self.runtime.EnqueueWorkload(self.id, list(enumerate(feed)), list(enumerate(outputs)))
        return [output.array for output in outputs]

    def run_guarded(self, feed, at_end):
        inputs = [Guarded.read_only(array, at_end) for array in feed]
        outputs = [Guarded(value.shape, value.dtype, at_end) for value in (info.to_value() for info in self.infos)]
        results = self.run([each.array for each in inputs], [each.array for each in outputs])
        assert all(each.intact for each in outputs), "a kernel wrote outside an output"
        return results

    def labels(self, feed):
        """The profiler's name for each step's kernel."""
        profiler = self.runtime.GetProfiler(self.id)
        profiler.EnableProfiling(True)
        with mock.patch("armpy.backends.cpu.rates.peak_rate", return_value=0.0):  # measuring it is slow
            self.run(feed)
        profiler.EnableProfiling(False)
        return [step.events[0].kernel for step in profiler.steps()]


def _guarded_operand(operand):
    if isinstance(operand, Place):
        operand.buffer.constant = _guarded_operand(operand.buffer.constant)
    return guarded_copy(operand) if isinstance(operand, np.ndarray) and operand.dtype != object else operand


@contextlib.contextmanager
def guard_pages():
    """After the arena, the room for packing, and every constant that a step takes, however it was allocated."""
    add = Builder.add

    def add_guarded(builder, *arguments, **options):
        add(builder, *arguments, **options)
        operands = builder.steps[-1].operands
        operands[:] = map(_guarded_operand, operands)

    with mock.patch.object(Builder, "add", add_guarded), mock.patch.object(memory, "allocate", guarded_bytes):
        yield


def on_threads(content, threads):
    """Every step is split, however small."""
    with mock.patch.dict(table.COSTS, work_per_thread=1e-9):
        return Loaded(content, threads=threads)


def as_if_the_cpu_had(trait, tiles):
    """Has the planner choose tiles that only some CPUs gain by. Skips if the instruction set lacks them."""
    variant = chosen_variant()
    if not variant.tiles.SHAPE[tiles]:
        pytest.skip(f"{tiles} is false for this instruction set")
    return mock.patch.object(variant, trait, True)


@guard_pages()
def check(model, *, portable=False, expected=None):
    """Returns the first word of each step's label. With `portable`, every instruction set must give the same bits."""
    content, (feed,) = model.build(), model.feeds()
    alone = Loaded(content)
    results = alone.run_guarded(feed, at_end=True)
    if expected is None:
        expected = model.oracle(*feed) if model.oracle else Loaded(content, "CpuRef").run(feed)
    for got, want, tensor in zip(results, expected, model.outputs, strict=True):
        compare(model, got, want, bool(tensor.quantization), "the output")

    threads = int(model.rng.choice([2, 3, 5]))
    assert_same_bits(on_threads(content, threads).run_guarded(feed, at_end=False), results)
    if portable:
        for name in {"portable", runnable_instruction_sets()[0]} - {chosen_variant().name}:
            with mock.patch.dict(os.environ, ARMPY_ISA=name):
                assert_same_bits(Loaded(content).run(feed), results)
    return [label.split()[0] for label in alone.labels(feed)]


def assert_same_bits(results, expected):
    """Any NaN counts as any other."""
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
