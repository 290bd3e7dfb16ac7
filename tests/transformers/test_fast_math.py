"""Fast math rounds the factors of float products to bfloat16, and does nothing else."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from armpy import tflite
from armpy.backends.cpu import CpuBackend
from armpy.backends.cpu.machine import chosen_variant
from armpy.conformance.compare import run
from armpy.layers.attention import Attention, AttentionDescriptor
from armpy.prediction.predictor import Predictor

from ..cpu.harness import Loaded, assert_same_bits, guard_pages, on_threads
from ..cpu.models import edge, pick, random_window
from .networks import attended, relaid, run_layer
from .test_attention import LAYOUTS, operands

needs_bfloat16 = pytest.mark.skipif(not chosen_variant().has_dot_bf16, reason="these kernels have no bfloat16")


@pytest.fixture
def fast_math(monkeypatch):
    configure = CpuBackend.Configure
    monkeypatch.setattr(CpuBackend, "Configure", lambda self, given: configure(self, {**given, "FastMathEnabled": 1}))


def rounded(array):
    return array.astype(np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)


@needs_bfloat16
@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D"])
@pytest.mark.parametrize("type", ["float32", "float16"])
def test_a_product_is_that_of_the_rounded_factors(drawn, fast_math, kind, type):
    columns, channels, options = 16 + edge(drawn, 129), 32 + 2 * edge(drawn, 49), {}  # fewer take dot products
    if kind == "CONV_2D":
        size = pick(drawn, (1, 1), (2, 3), (5, 2))
        image, options = random_window(drawn, size, (pick(drawn, 1, 2), 2), (1, pick(drawn, 1, 2)))
        x, weights = drawn.input((2, *image, channels)), drawn.constant((columns, *size, channels), type)
    else:
        x, weights = drawn.input((edge(drawn), channels)), drawn.constant((columns, channels), type)
    real = drawn.op("DEQUANTIZE", [weights], "float32") if type == "float16" else weights
    drawn.op(kind, [x, real, drawn.constant((columns,))], **options)
    content, (feed,) = drawn.build(), drawn.feeds()
    with guard_pages():
        loaded = Loaded(content)
        results = loaded.run_guarded(feed, at_end=True)
        assert loaded.labels(feed) == ["GEMM bfloat16"]
        assert_same_bits(on_threads(content, 3).run(feed), results)
    weights.data = rounded(weights.data).astype(type)
    (expected,) = Loaded(drawn.build(), "CpuRef").run([rounded(feed[0])])
    np.testing.assert_allclose(results[0], expected, atol=1e-5 * np.abs(expected).max())


@needs_bfloat16
@pytest.mark.parametrize("channels", [33, 34])
def test_a_nan_stays_in_its_row(model, fast_math, channels):
    x = model.random((9, channels))
    x[4, 0] = np.uint32(0xFFFFFFFF).view(np.float32)  # which rounding by a plain addition would turn into zero
    model.op("FULLY_CONNECTED", [model.input(x), model.constant((20, channels)), None])
    (result,) = Loaded(model.build()).run([x])
    np.testing.assert_array_equal(np.isnan(result), np.broadcast_to(np.arange(9)[:, None] == 4, (9, 20)))


@needs_bfloat16
@pytest.mark.parametrize("case", range(16))
def test_attention_is_within_bfloat16s_rounding(fast_math, case):
    rng = np.random.default_rng(case)
    arrays = operands(rng, 1, 2, 2, *rng.choice([9, 17, 31, 64, 97, 200], 2), *rng.choice([1, 7, 16, 33, 64, 80], 2))
    d = AttentionDescriptor(None, None, "BHSD", LAYOUTS[case % 4], LAYOUTS[case // 4], "BHSD", m_Causal=case % 3 == 0)
    d.m_ZeroHiddenRows = True
    expected = attended(d, *arrays)
    inputs = list(map(relaid, arrays, (d.m_QueryLayout, d.m_KeyLayout, d.m_ValueLayout)))
    with guard_pages():
        error = np.abs(run_layer(Attention, d, inputs, expected.shape, "CpuAcc") - expected).max()
    assert 1e-5 < error < 0.05


def _compiled(content, **options):
    options = tflite.Options(cpu_options=tflite.CpuOptions(**options))
    return tflite.CompiledModel.from_buffer(content, options=options)


def _delegated(content, fast_math):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    delegate = litert.load_delegate(tflite.delegate_path(), {"enable-fast-math": str(fast_math)})
    return litert.Interpreter(model_content=content, experimental_delegates=[delegate])


def _in_onnx(content, fast_math):
    onnx, ort = pytest.importorskip("onnx"), pytest.importorskip("armpy.onnx")
    options = ort.SessionOptions()
    options.add_session_config_entry("armpy.fast_math", str(int(fast_math)))
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    return ort.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), options)


INTERFACES = {
    "interpreter": lambda content, **options: pickle.dumps(tflite.Interpreter(model_content=content, **options)),
    "compiled model": _compiled,
    "delegate": _delegated,
    "onnx": _in_onnx,
    "predictor": Predictor,
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("wanted", [False, True])
def test_every_interface_passes_the_option_on(model, monkeypatch, interface, wanted):
    seen, configure = set(), CpuBackend.Configure
    monkeypatch.setattr(
        CpuBackend, "Configure", lambda self, given: configure(self, given) or seen.add(self._fast_math)
    )
    model.op("NEG", [model.input((2,))])
    opened = INTERFACES[interface](model.build(), fast_math=wanted)
    if isinstance(opened, bytes):
        seen.clear()
        pickle.loads(opened)
    assert max(seen) == wanted


@needs_bfloat16
def test_embeddings_keep_a_cosine_of_four_nines(shared):
    path, results = shared / "models/bench/minilm_l6_f16.tflite", []
    for fast_math in (False, True):
        interpreter, given = tflite.Interpreter(path, fast_math=fast_math), np.load(path.with_suffix(".npz"))
        interpreter.allocate_tensors()
        results.append(run(interpreter, [given["input0"], given["input1"]])[0].ravel())
    exact, fast = np.float64(results)
    assert 0.9999 < exact @ fast / np.linalg.norm(exact) / np.linalg.norm(fast) < 1 - 1e-9
