"""Where a graph is cut, what is planned when, and what a session keeps."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.control_flow import composite, repeat, subgraph
from armpy.conformance.operators.resources import assign, initialized, read
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.limits import PLANS_PER_STAGE, SUBGRAPH_PLAN_BYTES
from armpy.optimizer import planner as planner_module
from armpy.optimizer.placement import Preferences
from armpy.optimizer.program import Program
from armpy.runtime.session import Session
from armpy.tflite.reader import Model
from armpy.tflite.subgraphs import TfLiteNetworks


def session_for(model, backend):
    network = TfLiteNetworks(Model(model.build())).shared(0)
    return Session(Program(network, Preferences([backend, "CpuRef"], {})))


@pytest.fixture
def load(backend):
    return lambda model: session_for(model, backend)


@pytest.fixture
def plans(monkeypatch):
    """A weak reference to each plan that is made."""
    made = []

    class RecordedPlan(planner_module.Plan):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(weakref.ref(self))

    monkeypatch.setattr(planner_module, "Plan", RecordedPlan)
    return made


def planned_stages(session):
    return [planner.stage for planner in session.program.planners if not planner.stage.host_layer]


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def doubler():
    m = ModelBuilder()
    x = m.input((1,))
    m.op("ADD", [x, x])
    return m


def positives_doubled():
    m = ModelBuilder()
    x = m.input((4,))
    kept = m.op("GATHER_ND", [x, m.op("WHERE", [m.op("GREATER", [x, 0.0], "bool")], "int64")])
    m.op("ADD", [kept, kept])
    return m


def accumulator():
    m = ModelBuilder()
    x = m.input((3,), "int32")
    (total,) = initialized(m, x, ("total", ""))
    assign(m, total, m.op("ADD", [read(m, total, x), x]))
    m.op("NEG", [read(m, total, x)])
    return m


def test_shapes_that_depend_on_data_are_planned_as_they_appear(load):
    session = load(positives_doubled())
    for given, expected in [([1, -2, 3, 4], [2, 6, 8]), ([-1] * 4, []), ([0, 5, 0, 0], [10])]:
        assert session.run([np.array(given, np.float32)])[0].tolist() == expected


def test_a_parameter_computed_at_run_time_replans_only_its_layer(load, plans, backend):
    m = ModelBuilder()
    x, begin = m.input((6,)), m.input([0])
    m.op("NEG", [m.op("SLICE", [m.op("ADD", [x, x]), begin, [2]])])
    session = load(m)
    results = [session.run([floats(6), np.array([start], np.int32)])[0].tolist() for start in (0, 3, 1, 3)]
    assert results == [[0, -2], [-6, -8], [-2, -4], [-6, -8]]
    assert len(plans) == 2 + (2 if backend == "CpuAcc" else 3)


def test_a_bad_parameter_is_refused_and_the_next_call_works(load):
    m = ModelBuilder()
    m.op("RESHAPE", [m.input((6,)), m.input([2, 3])])
    session = load(m)
    with pytest.raises(LayerValidationException, match="RESHAPE #0"):
        session.run([floats(6), np.array([4, 4], np.int32)])
    assert session.run([floats(6), np.array([3, 2], np.int32)])[0].shape == (3, 2)


def test_arithmetic_on_shapes_does_not_cut_the_graph(load):
    m = ModelBuilder()
    x = m.input((2, 3))
    m.op("RESHAPE", [x, m.op("REVERSE_V2", [m.op("SHAPE", [x], "int32", out_type="int32"), [0]])])
    session = load(m)
    assert len(session.program.planners) == 1
    assert session.run([floats(4, 5)])[0].shape == (5, 4)


def test_a_shape_taken_before_a_cut_is_a_parameter_after_it(load):
    m = ModelBuilder()
    x, y = m.input((2, 3)), m.input((6,))
    shape = m.op("SHAPE", [x], "int32", out_type="int32")
    (negated,) = repeat(m, m, m.constant(3), [y], lambda g, i, z: [g.op("NEG", [z])])
    m.output(m.op("RESHAPE", [negated, shape]), shape)
    session = load(m)
    assert session.program.prepare_outputs([(6, 1), (6,)])[0].shape == (6, 1)
    for dimensions in [(2, 3), (3, 2), (2, 3)]:
        result, listed = session.run([floats(*dimensions), floats(6)])
        np.testing.assert_array_equal(result, -floats(*dimensions), strict=True)
        assert tuple(listed) == dimensions


def test_returning_to_a_recent_shape_costs_no_planning(load, plans, backend):
    session = load(doubler())
    for size in [*range(1, PLANS_PER_STAGE + 1)] * 3:
        np.testing.assert_array_equal(session.run([floats(size)])[0], 2 * floats(size))
    assert len(plans) == (1 + 1 if backend == "CpuAcc" else PLANS_PER_STAGE)


def test_the_least_recently_used_plans_are_freed(plans):
    session = session_for(doubler(), "CpuRef")
    for size in range(2, 5 * PLANS_PER_STAGE):
        session.run([floats(1)])
        session.run([floats(size)])
    gc.collect()
    assert plans[0]() is not None
    assert sum(plan() is not None for plan in plans) == PLANS_PER_STAGE


def growing_loop():
    m = ModelBuilder()
    inputs = [m.input((1,)), m.input((1,))]
    m.output(repeat(m, m, m.input(1), inputs, lambda g, i, x, y: [g.op("CONCATENATION", [x, y], axis=0), y])[0])
    return m


def test_a_loop_keeps_a_small_plan_for_each_step(load, plans):
    session, inputs = load(growing_loop()), [floats(1), floats(1), np.array(50, np.int32)]
    session.run(inputs)
    made = len(plans)
    assert session.run(inputs)[0].shape == (51,)
    assert len(plans) == made


def test_a_loop_keeps_few_large_plans(plans):
    session = session_for(growing_loop(), "CpuRef")
    session.run([floats(SUBGRAPH_PLAN_BYTES // 16), floats(1), np.array(3 * PLANS_PER_STAGE, np.int32)])
    gc.collect()
    condition_plans = 1
    assert sum(plan() is not None for plan in plans) == PLANS_PER_STAGE + condition_plans


def test_variables_do_not_cut_the_graph_and_are_planned_before_the_first_call(load, plans):
    session = load(accumulator())
    assert len(planned_stages(session)) == 1
    assert session.program.prepare_outputs([(3,)])[0].shape == (3,)
    session.run([np.ones(3, np.int32)])
    assert len(plans) == 1


def test_a_composite_does_not_cut_the_graph(load):
    m = ModelBuilder()
    x = m.op("NEG", [m.input((3,))])
    m.op("NEG", composite(m, [x], [x], subgraph(m, [x], lambda g, a: [g.op("ADD", [a, a])])))
    session = load(m)
    assert len(session.program.planners) == 1
    assert session.run([floats(3)])[0].tolist() == [0, 2, 4]


def test_concurrent_calls_with_changing_shapes_get_their_own_answers(load):
    session = load(positives_doubled())
    inputs = [np.random.default_rng(seed).standard_normal(1 + seed % 20, np.float32) for seed in range(120)]
    with ThreadPoolExecutor(4) as pool:
        for x, (result,) in zip(inputs, pool.map(lambda x: session.run([x]), inputs), strict=True):
            np.testing.assert_array_equal(result, 2 * x[x > 0])


def test_concurrent_sessions_that_share_state_lose_no_update(load):
    first = load(accumulator())
    sessions = [first, Session(first.program, first.state)]
    (start,) = first.run([np.zeros(3, np.int32)])
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda call: sessions[call % 2].run([np.ones(3, np.int32)])[0][0], range(400))
        assert sorted(start[0] - total for total in totals) == list(range(1, 401))


def test_a_failed_call_leaves_variables_as_they_were(load):
    m = ModelBuilder()
    x = m.input((1,), "int32")
    (total,) = initialized(m, x, ("total", ""))
    before = read(m, total, x)
    assign(m, total, m.op("ADD", [before, x]))
    m.output(before, m.op("DIV", [before, x]))
    session = load(m)
    start = session.run([np.array([5], np.int32)])[0]
    with pytest.raises(InvalidArgumentException, match="zero"):
        session.run([np.array([0], np.int32)])
    assert session.run([np.array([1], np.int32)])[0] == start + 5


def test_tensors_between_stages_are_freed_after_their_last_reader(load):
    m, stages, big = ModelBuilder(), 12, floats(1 << 18)
    x, shape = m.input((1,)), m.input([1])
    for _ in range(stages):
        x = m.op("RESHAPE", [m.op("NEG", [x]), shape])
    session = load(m)
    inputs = [big, np.array(big.shape, np.int32)]
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(session.run(inputs)[0], big)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * big.nbytes


def test_a_dropped_session_is_freed_without_the_garbage_collector(load):
    m = ModelBuilder()
    m.output(*repeat(m, m, m.constant(2), [m.input((3,))], lambda g, i, x: [g.op("NEG", [x])]))
    session = load(m)
    session.run([floats(3)])
    references = weakref.ref(session), weakref.ref(session.program)
    del session
    assert [reference() for reference in references] == [None, None]
