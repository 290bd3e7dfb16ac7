"""ONNX's own operator tests, from the installed package. armpy passes each one that ONNX Runtime passes."""

import warnings

import numpy as np
import pytest

from armpy.errors import ArmnnException

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from onnx.backend.test.loader import load_model_tests  # noqa: E402

from armpy.onnx import backend  # noqa: E402

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = [case for case in load_model_tests(kind="node") if "training" not in case.name]


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def assert_same(got, wanted, case):
    if wanted is None:
        assert got is None
    elif isinstance(wanted, (list, tuple)):
        assert len(got) == len(wanted)
        for item, wanted_item in zip(got, wanted, strict=True):
            assert_same(item, as_array(wanted_item), case)
    elif wanted.dtype.kind in "OSU":
        assert got.tolist() == wanted.tolist()
    else:
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted)
        else:
            share = {4: 1e-5, 8: 1e-7}.get(wanted.itemsize, 2e-3)
            got, wanted = got.astype(complex), wanted.astype(complex)
            peak = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, case.rtol, case.atol + peak * share)


def check(run, case):
    for inputs, outputs in case.data_sets:
        feed = {declared.name: as_array(value) for declared, value in zip(case.model.graph.input, inputs, strict=False)}
        assert_same(run(feed), list(outputs), case)


def peer_passes(case):
    onnxruntime.set_default_logger_severity(4)
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString())
        check(lambda feed: session.run(None, feed), case)
    except Exception:
        return False
    return True


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_an_operator_gives_what_onnx_expects(case):
    try:
        check(backend.prepare(case.model).run, case)
    except (ArmnnException, AssertionError) as error:
        if not peer_passes(case):
            pytest.skip(str(error))
        raise
