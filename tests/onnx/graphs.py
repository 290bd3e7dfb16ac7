"""Small models from ONNX's text format, and their comparison with ONNX Runtime."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

import armpy.onnx as ort  # noqa: E402


def model_of(text, opset=21, **constants):
    """`text` is a graph without its name, and then any functions. The keywords are its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]> graph '
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items())
    return model


def session_of(text, opset=21, **constants):
    return ort.InferenceSession(model_of(text, opset, **constants).SerializeToString())


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def noise(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def whole_numbers(*shape, dtype, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_close(got, wanted, tolerance=1e-4, steps=0):
    """Floats within a share of the largest, and integers within some steps."""
    for own, other in zip(got, wanted, strict=True):
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        allowed = tolerance * np.abs(other[np.isfinite(other)]).max(initial=0) if other.dtype.kind == "f" else steps
        np.testing.assert_allclose(own.astype(float), other.astype(float), rtol=0, atol=float(allowed))


def assert_agrees(model, *feeds, backend="CpuAcc", tolerance=1e-4, steps=0):
    """One session takes the feeds in turn. It is returned."""
    session, peer = ort.InferenceSession(model.SerializeToString(), backends=[backend, "CpuRef"]), peer_of(model)
    for feed in feeds:
        assert_close(session.run(None, feed), peer.run(None, feed), tolerance, steps)
    return session


def plans_of(session):
    return [planner.latest.plan for planner in session._main.session.program.planners if planner.latest]


def steps_of(session):
    """The labels of CpuAcc's steps."""
    return [step.label for plan in plans_of(session) for step in plan.table.steps]
