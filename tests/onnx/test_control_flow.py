"""If, Loop and Scan, with the tensors that they capture."""

import numpy as np
import pytest

from .graphs import assert_agrees, model_of, noise, plans_of


def test_a_branch_on_data_takes_outer_tensors_through_two_levels(backend):
    text = """(float[n, 3] x, bool a, bool b) => (float[?, ?] y) { e = Exp(x)
        y = If<then_branch = t () => (float[?, ?] r) {
                r = If<then_branch = tt () => (float[?, ?] q) { q = MatMul(e, w) },
                       else_branch = te () => (float[?, ?] q) { q = Identity(x) }>(b) },
            else_branch = f () => (float[?, ?] r) { r = Concat<axis = 0>(x, e) }>(a) }"""
    choices = [(2, True, True), (2, True, False), (5, False, True), (4, True, True)]
    feeds = [{"x": noise(n, 3), "a": np.array(a), "b": np.array(b)} for n, a, b in choices]
    assert_agrees(model_of(text, w=noise(3, 5)), *feeds, backend=backend)


def test_a_branch_on_a_shape_is_settled_by_planning():
    text = """(float[n, m] x) => (float[] y) { s = Shape(x) n = Gather(s, zero) c = Equal(n, one)
        r = If<then_branch = t () => (float[] r) { r = Squeeze(x, axes) },
               else_branch = e () => (float[] r) { d = Slice(s, back, far, axes, back) r = Reshape(x, d) }>(c)
        y = Relu(r) }"""
    model = model_of(text, zero=0, one=1, axes=[0], back=[-1], far=[-9])
    session = assert_agrees(model, *({"x": noise(*shape)} for shape in [(1, 4), (3, 4), (1, 7), (5, 2)]))
    assert len(plans_of(session)) == len(session._main.session.program.planners) == 1


@pytest.mark.parametrize("stops_itself", [False, True])
def test_a_loop_carries_state_and_stacks_any_number_of_rows(backend, stops_itself):
    again = "Less(i, last)" if stops_itself else "Identity(c)"
    text = f"""(int64 count, bool go, float[n] x) => (float[n] total, float[?, n] rows, int64[?] turns) {{
        step = Abs(x)
        total, rows, turns = Loop<
            body = b (int64 i, bool c, float[] old) => (bool again, float[] new, float[3] row, int64 j) {{
                new = Add(old, step) row = Sin(new) j = Identity(i) again = {again} }}>(count, go, x) }}"""
    feeds = [{"count": np.array(count), "go": np.array(True), "x": noise(3)} for count in (1, 16, 17, 70, 0, 3)]
    assert_agrees(model_of(text, last=40), *feeds, backend=backend)


def test_a_body_ends_a_loop_that_has_no_condition():
    text = """(float x) => (float y) { y = Loop<body = b (int64 i, bool c, float old) => (bool again, float new) {
        new = Add(old, old) again = Less(new, limit) }>(count, "", x) }"""
    assert_agrees(model_of(text, count=10, limit=np.float32(5)), {"x": np.ones((), np.float32)})


def test_what_a_loop_carries_may_grow():
    text = """(int64 count, float[n] x) => (float[?] y) {
        y = Loop<body = b (int64 i, bool c, float[?] old) => (bool again, float[?] new) {
            again = Identity(c) new = Concat<axis = 0>(old, x) }>(count, "", x) }"""
    assert_agrees(model_of(text), *({"count": np.array(count), "x": noise(2)} for count in (0, 30)))


def test_a_scan_goes_along_any_axis_in_either_direction(backend):
    text = """(float[3] h, float[3, t] x, float[t, 3] z, float[3] k) => (float[3] last, float[3, t] ys) {
        last, ys = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                        scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[3] old, float[3] a, float[3] b) => (float[3] new, float[3] y) {
                s = Mul(old, a) new = Add(s, b) y = Mul(new, k) }>(h, x, z) }"""
    feeds = [{"h": noise(3), "x": noise(3, t), "z": noise(t, 3), "k": noise(3, seed=1)} for t in (4, 1, 9)]
    assert_agrees(model_of(text), *feeds, backend=backend)
