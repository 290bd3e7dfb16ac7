"""Seeded random graphs, with each layer on a random backend, give CpuRef's results."""

import itertools

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import sample

SHAPE = (1, 5, 5, 6)
WINDOW = {"m_StrideX": 1, "m_StrideY": 1, "m_DataLayout": ann.DataLayout.NHWC} | {
    f"m_Pad{side}": 1 for side in ("Left", "Right", "Top", "Bottom")
}
SAMPLE_KINDS = ("Addition", "Subtraction", "Multiplication", "ReLu")
# These round nothing, so that an 8-bit graph of them has one right answer.
EXACT_KINDS = ("Maximum", "Minimum", "Transpose", "Pooling", "Reshape", "Splitter")
FLOAT_KINDS = (*SAMPLE_KINDS, *SAMPLE_KINDS, *EXACT_KINDS, "TanH", "Convolution", "Depthwise", "Softmax")


class RandomGraph:
    """Every slot in `slots` has one shape, type and scale, so any may feed any layer."""

    def __init__(self, seed, type="float32"):
        self.rng, self.net = np.random.default_rng(seed), ann.INetwork()
        self.info = sample(self.rng, SHAPE, type).GetInfo()
        self.slots = [self.net.AddInputLayer(index).GetOutputSlot(0) for index in range(2)]
        for slot in self.slots:
            slot.SetTensorInfo(self.info)
        self.kinds = {}

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, kind, *arguments, sources):
        method = {"ReLu": "Activation", "TanH": "Activation"}.get(kind, kind)
        layer = getattr(self.net, f"Add{method}Layer")(*arguments, name=f"{kind}{len(self.kinds)}")
        for index, source in enumerate(sources):
            source.Connect(layer.GetInputSlot(index))
        self.kinds[layer] = kind
        return [layer.GetOutputSlot(index) for index in range(layer.GetNumOutputSlots())]

    def grow(self, kind, x, y):
        if kind in ("ReLu", "TanH"):
            return self.add(kind, ann.ActivationDescriptor(ann.ActivationFunction[kind], 1, 1), sources=[x])
        if kind == "Transpose":
            return self.add(kind, ann.TransposeDescriptor((0, 2, 1, 3)), sources=[x])
        if kind == "Softmax":
            return self.add(kind, ann.SoftmaxDescriptor(), sources=[x])
        if kind == "Pooling":
            return self.add("Pooling2d", ann.Pooling2dDescriptor(m_PoolWidth=3, m_PoolHeight=3, **WINDOW), sources=[x])
        if kind in ("Convolution", "Depthwise"):
            name, count = ("Convolution2d", 6) if kind == "Convolution" else ("DepthwiseConvolution2d", 1)
            weights = sample(self.rng, (count, 3, 3, 6), low=-0.2, high=0.2, constant=True)
            return self.add(name, getattr(ann, f"{name}Descriptor")(**WINDOW), weights, sources=[x])
        if kind == "Reshape":
            flat = self.add(kind, ann.ReshapeDescriptor((25, 6)), sources=[x])
            return self.add(kind, ann.ReshapeDescriptor(SHAPE), sources=flat)
        if kind == "Splitter":
            both = self.add("Concat", ann.CreateDescriptorForConcatenation([SHAPE] * 2, 3), sources=[x, y])
            return self.add(kind, ann.CreateDescriptorForSplit((*SHAPE[:3], 12), 2, 3), sources=both)
        return self.add(kind, sources=[x, y])

    def grow_at_random(self, kinds):
        """Reading a recent slot makes depth, and reading any slot makes diamonds."""
        for _ in range(self.rng.integers(4, 24)):
            x, y = self.pick(self.slots[-3:]), self.pick(self.slots)
            if self.rng.random() < 0.15:
                y = self.net.AddConstantLayer(ann.ConstTensor(self.info, self.array())).GetOutputSlot(0)
            self.slots += self.grow(self.pick(kinds), x, y)

    def finish(self, extra=()):
        ends = [slot for slot in self.slots if not slot.GetNumConnections()]
        for index, slot in enumerate([*ends, *extra]):
            slot.Connect(self.net.AddOutputLayer(index).GetInputSlot(0))

    def array(self):
        value = self.info.to_value()
        return value.encode(self.rng.uniform(-1.2, 1.2, SHAPE))

    def feeds(self):
        return [[self.array(), self.array()] for _ in range(2)]


@pytest.fixture
def backends(pytestconfig):
    return list(dict.fromkeys([*pytestconfig.option.backend, "CpuRef", "SampleAcc"]))


def assert_same(runs, expected_runs):
    for got, want in zip(itertools.chain(*runs), itertools.chain(*expected_runs), strict=True):
        tolerance = 1e-4 * max(1, np.abs(want).max()) if want.dtype == np.float32 else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize(("type", "seed"), [*(("float32", n) for n in range(60)), *(("int8", n) for n in range(15))])
def test_any_assignment_is_honoured_and_gives_cpu_refs_results(run, backends, type, seed):
    graph = RandomGraph(seed, type)
    graph.grow_at_random(FLOAT_KINDS if type == "float32" else EXACT_KINDS)
    graph.finish([graph.pick(graph.slots), graph.pick(graph.slots)])
    feeds = graph.feeds()
    expected, _ = run(ann.Optimize(graph.net, ["CpuRef"])[0], *feeds)

    order = graph.rng.permutation(backends).tolist()
    wanted = {}
    for layer, kind in graph.kinds.items():
        able = [name for name in order if name != "SampleAcc" or kind in SAMPLE_KINDS]
        chosen = graph.pick(order)
        promised = chosen in able and graph.rng.random() < 0.5
        (layer.SetBackendId if promised else layer.BackendSelectionHint)(chosen)
        wanted[layer.GetName()] = chosen if chosen in able else able[0]
    optimized, _ = ann.Optimize(graph.net, order)
    assert {record.name: record.backend for record in optimized.GetPlacement()} == wanted
    assert_same(run(optimized, *feeds)[0], expected)


def test_a_diamond_is_cut_where_one_partition_would_wait_for_itself(run, backends):
    """The top and the bottom are neighbours on one backend, and the side between them is on another."""
    for outer, side in itertools.permutations(backends, 2):
        graph = RandomGraph(0)
        (top,) = graph.add("Subtraction", sources=graph.slots)
        (middle,) = graph.grow("ReLu", top, None)
        graph.finish(graph.add("Multiplication", sources=[top, middle]))
        for layer, name in zip(graph.kinds, (outer, side, outer), strict=True):
            layer.SetBackendId(name)
        feeds = graph.feeds()
        results, steps = run(ann.Optimize(graph.net, backends)[0], *feeds, profile=True)
        assert_same(results, [[(x - y) * np.maximum(x - y, 0)] for x, y in feeds])
        working = (name for name, kernel in steps if kernel != "MemCopy")
        assert [name for name, _ in itertools.groupby(working)] == [outer, side, outer]


def test_independent_branches_are_gathered_into_one_run_for_each_backend(run):
    graph = RandomGraph(0)
    ends = graph.slots
    for _ in range(3):
        ends = [graph.grow("ReLu", end, None)[0] for end in ends]
    graph.finish(ends)
    for layer, name in zip(graph.kinds, itertools.cycle(["SampleAcc", "CpuRef"])):
        layer.BackendSelectionHint(name)
    _, steps = run(ann.Optimize(graph.net, ["CpuRef", "SampleAcc"])[0], *graph.feeds(), profile=True)
    assert [name for name, _ in itertools.groupby(name for name, _ in steps)] == ["SampleAcc", "CpuRef"]
