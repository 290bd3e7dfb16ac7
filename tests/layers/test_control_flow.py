"""Switch and Merge, and what branches, loops and state refuse."""

import signal

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, run
from armpy.conformance.operators.control_flow import composite, repeat, subgraph
from armpy.conformance.operators.resources import assign, handle, initialized, read
from armpy.errors import LayerValidationException, ParseException, RuntimeException
from armpy.frontend import networks
from armpy.layers.control_flow import CaseDescriptor, If, Merge, Switch
from armpy.layers.elementwise import Addition, Division, Multiplication, Subtraction
from armpy.layers.variables import AssignVariable, ReadVariable, VariableDescriptor
from armpy.limits import MAX_SUBGRAPH_NESTING
from armpy.network.network import INetwork
from armpy.optimizer.placement import Preferences
from armpy.optimizer.program import Program
from armpy.runtime.session import Session
from armpy.tensor import DataType, TensorInfo
from armpy.value import Value


class Net:
    """Builds a network on int32 tensors."""

    def __init__(self):
        self.network = INetwork()

    def input(self, *shape):
        slot = self.network.AddInputLayer(len(self.network.layers)).GetOutputSlot(0)
        slot.SetTensorInfo(TensorInfo(shape, DataType.Signed32))
        return slot

    def add(self, kind, *sources, descriptor=None):
        layer = self.network.AddLayer(kind, descriptor)
        for slot in layer.input_slots[len(sources) :]:
            slot.optional = True
        for source, slot in zip(sources, layer.input_slots, strict=False):
            source.Connect(slot)
        return layer.output_slots[0] if len(layer.output_slots) == 1 else layer.output_slots

    def giving(self, *slots):
        for number, slot in enumerate(slots):
            slot.Connect(self.network.AddOutputLayer(number).GetInputSlot(0))
        return self.network


def caller(network, backend):
    session = Session(Program(network, Preferences([backend, "CpuRef"], {})))
    session.program.prepare([value.shape for value in session.program.inputs])
    return lambda *inputs: [result.tolist() for result in session.run([np.array(x, np.int32) for x in inputs])]


def allocated(model, backend="CpuRef"):
    return open_in_armpy(model.build(), backend)


def test_merge_gives_the_branch_that_switch_took_and_the_other_does_not_run(backend):
    net = Net()
    x, divisor = net.input(2), net.input(1)
    if_zero, otherwise = net.add(Switch, x, divisor)
    merged = net.add(Merge, net.add(Multiplication, if_zero, x), net.add(Division, otherwise, divisor))
    call = caller(net.giving(net.add(Addition, merged, x)), backend)
    assert [call([6, 9], [divisor]) for divisor in (3, 0, 1)] == [[[8, 12]], [[42, 90]], [[12, 18]]]


def test_switches_nest(backend):
    net = Net()
    x, outer, inner = net.input(1), net.input(1), net.input(1)
    untouched, taken = net.add(Switch, x, outer)
    doubled, squared = net.add(Switch, taken, inner)
    merged = net.add(Merge, net.add(Addition, doubled, x), net.add(Multiplication, squared, x))
    call = caller(net.giving(net.add(Merge, merged, untouched)), backend)
    assert [call([5], [a], [b])[0][0] for a in (0, 1) for b in (0, 1)] == [5, 5, 10, 25]


def test_an_output_on_the_branch_not_taken_is_zero(backend):
    net = Net()
    x = net.input(2)
    if_false, if_true = net.add(Switch, x, net.input(1))
    call = caller(net.giving(if_false, net.add(Addition, if_true, x)), backend)
    assert [call([1, 2], [condition]) for condition in (0, 1)] == [[[1, 2], [0, 0]], [[0, 0], [2, 4]]]


def test_an_assignment_on_the_branch_not_taken_does_not_happen(backend):
    net, variable = Net(), VariableDescriptor("kept", Value.constant(np.array([-1], np.int32)))
    net.add(AssignVariable, net.add(Switch, net.input(1), net.input(1))[1], descriptor=variable)
    call = caller(net.giving(net.add(ReadVariable, descriptor=variable)), backend)
    assert [call([x], [x % 2])[0][0] for x in (2, 3, 4)] == [-1, 3, 3]


@pytest.mark.parametrize(("kind", "problem"), [(Switch, "one element"), (Merge, "same shape")])
def test_switch_and_merge_refuse_shapes_that_do_not_fit(kind, problem):
    net = Net()
    results = net.add(kind, net.input(2), net.input(3))
    with pytest.raises(LayerValidationException, match=problem):
        caller(net.giving(results[0] if kind is Switch else results), "CpuRef")


def test_a_network_may_call_itself_up_to_the_nesting_limit(backend):
    main, step, base = Net(), Net(), Net()
    n, one = step.input(1), step.input(1)
    again = CaseDescriptor((main.network,), 2)
    step.giving(step.add(Addition, n, step.add(If, one, step.add(Subtraction, n, one), one, descriptor=again)))
    base.giving([base.input(1), base.input(1)][0])
    n, one = main.input(1), main.input(1)
    triangular = caller(
        main.giving(main.add(If, n, n, one, descriptor=CaseDescriptor((step.network, base.network), 2))), backend
    )
    with pytest.raises(RuntimeException, match=f"more than {MAX_SUBGRAPH_NESTING} deep"):
        triangular([-1], [1])
    assert triangular([10], [1]) == [[55]]


def test_a_model_whose_subgraph_calls_itself_is_refused():
    m = ModelBuilder()
    body = m.subgraph()
    composite(body, [body.input((2,))], "float32", body)
    composite(m, [m.input((2,))], "float32", body)
    with pytest.raises(ParseException, match="calls itself"):
        allocated(m)


def test_composites_past_the_inlining_limit_are_called(monkeypatch):
    monkeypatch.setattr(networks, "MAX_INLINED_OPERATORS", 4)
    m = ModelBuilder()
    x = m.input((1,))
    body = subgraph(m, [x], lambda g, a: [g.op("ADD", [a, 1.0])])
    for _ in range(6):
        body = subgraph(m, [x], lambda g, a, inner=body: composite(g, composite(g, [a], [a], inner), [a], inner))
    composite(m, [x], [x], body)
    interpreter = allocated(m)
    assert run(interpreter, [np.zeros(1, np.float32)])[0] == 64
    assert len(interpreter.placement()) < 16


def test_ctrl_c_stops_an_endless_loop_and_the_next_call_works(backend):
    m = ModelBuilder()
    x = m.input(1)
    condition = subgraph(m, [x], lambda g, a: [g.op("NOT_EQUAL", [a, 0], "bool")])
    body = subgraph(m, [x], lambda g, a: [g.op("NEG", [a])])
    m.op("WHILE", [x], cond_subgraph_index=condition, body_subgraph_index=body)
    interpreter = allocated(m, backend)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            run(interpreter, [np.array(1, np.int32)])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert run(interpreter, [np.array(0, np.int32)])[0] == 0


def test_a_loop_that_keeps_its_shapes_reports_them_before_it_runs(backend):
    m = ModelBuilder()
    m.output(*repeat(m, m, m.constant(2), [m.input((3,))], lambda g, i, x: [g.op("NEG", [x])]))
    interpreter = allocated(m, backend)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [4, 2])
    interpreter.allocate_tensors()
    assert interpreter.get_output_details()[0]["shape"].tolist() == [4, 2]
    assert {record.type for record in interpreter.placement() if record.backend} >= {"Comparison", "ElementwiseUnary"}


def branching(condition, then):
    m = ModelBuilder()
    x = m.input((3,))
    otherwise = subgraph(m, [x], lambda g, a: [g.op("NEG", [a])])
    m.op("IF", [m.input(condition), x], x, then_subgraph_index=then(m, x), else_subgraph_index=otherwise)
    return m


@pytest.mark.parametrize(
    ("condition", "then", "problem"),
    [
        ([True, True], lambda m, x: subgraph(m, [x], lambda g, a: [a]), "must have one element"),
        (True, lambda m, x: subgraph(m, [x], lambda g, a: [a, a]), "another number of outputs"),
        (True, lambda m, x: subgraph(m, [x, x], lambda g, a, b: [a]), "takes 2 inputs"),
        (True, lambda m, x: subgraph(m, [m.tensor("int8")], lambda g, a: [a]), r"takes \(int8\), and was given"),
        (True, lambda m, x: subgraph(m, [x], lambda g, a: [g.op("CAST", [a], "int8")]), "gave an output of int8"),
        (True, lambda m, x: 9, "subgraph 9"),
    ],
)
def test_a_branch_that_does_not_fit_is_refused(condition, then, problem):
    m = branching(condition, then)
    with pytest.raises(RuntimeError, match=problem):
        run(allocated(m), m.feeds()[0])


def test_a_branch_need_not_fit_inputs_for_which_it_is_not_taken():
    m = branching(False, lambda m, x: subgraph(m, [x], lambda g, a: [g.op("RESHAPE", [a, [2, 2]])]))
    interpreter, x = allocated(m), np.ones(3, np.float32)
    assert run(interpreter, [x, np.array(False)])[0].tolist() == [-1] * 3
    with pytest.raises(LayerValidationException, match="RESHAPE"):
        run(interpreter, [x, np.array(True)])


def test_signatures_share_variables_and_initialize_them_once(backend):
    m = ModelBuilder()
    m.signature_key = "add"
    x = m.input((2,), "int32")
    (total,) = initialized(m, x, ("total", ""))
    m.output(read(m, total, x))
    assign(m, total, m.op("ADD", [read(m, total, x), x]))
    reader = m.subgraph()
    reader.signature_key = "get"
    reader.op("CALL_ONCE", [], [], init_subgraph_index=m.subgraphs[1])
    read(reader, handle(reader, "total"), x)
    interpreter = allocated(m, backend)
    start = interpreter.get_signature_runner("add")(x0=np.array([1, 2], np.int32))["y0"]
    assert (interpreter.get_signature_runner("get")()["y0"] - start).tolist() == [1, 2]


def test_a_variable_must_be_assigned_first_and_read_as_its_own_type():
    for assigned, problem in [(False, "never assigned"), (True, "variable of int8 as float32")]:
        m = ModelBuilder()
        variable = handle(m, "v")
        if assigned:
            assign(m, variable, m.constant((4,), "int8"))
        read(m, variable, m.tensor("float32", (1,)))
        with pytest.raises(RuntimeException, match=problem):
            allocated(m).invoke()
