"""CpuAcc's cases of attention, in the work-groups that a CPU gets and in those of a large GPU, which split the keys."""

import functools

import numpy as np
import pytest

from armpy.conformance.compare import run
from armpy.layers.attention import AttentionDescriptor
from armpy.tflite import Interpreter

from ..transformers import test_attention as cases
from ..transformers.decoder import Decoder, decoder
from ..transformers.networks import run_layer
from .harness import LARGE, check


@pytest.fixture(autouse=True, params=["whole", "split"])
def on_the_gpu(gpu, request, monkeypatch):
    def running(kind, descriptor, inputs, shape, backend):
        return run_layer(kind, descriptor, inputs, shape, "GpuAcc")

    capacity = LARGE._replace(is_gpu=request.param == "split", local_bytes=min(gpu.capacity.local_bytes, 48 << 10))
    monkeypatch.setattr(gpu, "capacity", capacity)
    monkeypatch.setattr(cases, "run_layer", running)


attend = functools.partial(cases.check, backend="GpuAcc")
test_a_nan_reaches_only_the_queries_that_see_it = cases.test_a_nan_reaches_only_the_queries_that_see_it
test_padding = cases.test_padding_of_minus_ten_thousand_still_counts_beside_a_logit_as_large


@pytest.mark.parametrize("case", range(6))
def test_small_sizes_which_oclgrind_runs_too(case):
    attend(*cases.drawn_case(np.random.default_rng(case), (1, 3, 4, 9)))


@pytest.mark.parametrize("case", range(20))
def test_sizes_around_each_tile(case):
    attend(*cases.drawn_case(np.random.default_rng(case), (1, 2, 4, 7, 16, 17, 33, 64, 65)))


@pytest.mark.parametrize("layout, value_depth", [("BSHD", 24), ("BHDS", 300)])
@pytest.mark.parametrize("filled", [0, 1, 700, 2**31 - 1])
def test_a_token_attends_to_the_filled_part_of_a_long_cache(layout, value_depth, filled):
    d = AttentionDescriptor(m_KeyLayout=layout, m_ValueLayout=layout, m_Causal=True, m_ZeroHiddenRows=True)
    operands = cases.operands(np.random.default_rng(0), 1, 2, 3, 1, 1100, 8, value_depth)
    attend(d.replace(m_Window=2**31 - 9), [*operands, None, np.int32([filled])])


@pytest.mark.parametrize("length, transposed", [(1, True), (5, False)])
def test_a_language_model_needs_no_other_backend(model, length, transposed):
    decoder(model, Decoder(layers=1, length=length, transposed=transposed))
    kernels = check(model)
    assert [kernels.count(name) for name in ("normalize", "rotary", "attention")] == [3, 2, 1]


def test_a_cache_carries_each_token_to_the_next(model):
    sizes, logits = decoder(model, Decoder(layers=1)), []
    for backend in ("GpuAcc", "CpuRef"):
        interpreter, caches = Interpreter(model_content=model.build(), backends=[backend]), model.feeds()[0][3:]
        interpreter.allocate_tensors()
        for position in range(3):
            last, *caches = run(interpreter, [*sizes.step(position), *(cache * bool(position) for cache in caches)])
        logits.append(last)
    np.testing.assert_allclose(*logits, atol=2e-5)
