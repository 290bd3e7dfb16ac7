"""Programs with strings and tables run as one native call, which borrows their strings and leaks none."""

import gc
import pickle
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armpy as ann
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.conformance.operators.control_flow import repeat, subgraph
from armpy.conformance.operators.resources import assign, call_once, handle, read
from armpy.errors import ArmnnException
from armpy.runtime.session import Session
from armpy.tflite import Interpreter
from armpy.value import object_array

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
# Long ones that differ in one byte, as well as short ones. LiteRT's Python interface drops a trailing zero byte.
words = st.one_of(
    st.binary(max_size=10), st.builds(lambda a, b: b"x" * a + b"y" + b"x" * b, st.integers(0, 20), st.integers(0, 20))
).map(lambda word: word.rstrip(b"\0"))
VOCABULARY = [b"", b"the", b"cat", b"sat", b"a rather longer token"]
LABELS = [b"negative", b"neutral", b"positive"]


@pytest.fixture
def python_runs(monkeypatch):
    """A session for each time that one has gone through its stages in Python."""
    sessions, original = [], Session._run_tasks
    monkeypatch.setattr(Session, "_run_tasks", lambda self, *rest: sessions.append(self) or original(self, *rest))
    return sessions


def fresh(items):
    """Objects that nothing else holds."""
    return object_array([bytes(bytearray(item)) for item in items])


def filled_table(m, keys, values, setup=None, number=0):
    types = ["string" if column.dtype == object else "int64" for column in (keys, values)]
    setup = setup or call_once(m)
    kinds = {"table_id": number, "key_dtype": types[0], "value_dtype": types[1]}
    own, table = (g.op("HASHTABLE", [], g.tensor("resource", (1,)), **kinds) for g in (setup, m))
    setup.op("HASHTABLE_IMPORT", [own, keys, values], [])
    return table


def classifier():
    """From tokens to a label, and to the tokens that are not padding."""
    m = ModelBuilder(0)
    tokens, setup = m.input((3,), "string", signature=(-1,)), call_once(m)
    vocabulary = filled_table(m, object_array(VOCABULARY), np.arange(1, 6), setup)
    names = filled_table(m, np.arange(3), object_array(LABELS), setup, 1)
    ids = m.op("HASHTABLE_FIND", [vocabulary, tokens, np.array([0])], "int64")
    mean = m.op("MEAN", [m.op("GATHER", [m.constant((6, 8)), ids]), [0]], keep_dims=True)
    best = m.op("ARG_MAX", [m.op("FULLY_CONNECTED", [mean, m.constant((3, 8)), None]), 1], "int64", output_type="INT64")
    m.op("HASHTABLE_FIND", [names, best, [b"?"]], "string")
    m.op("GATHER_ND", [tokens, m.op("WHERE", [m.op("NOT_EQUAL", [tokens, [b""]], "bool")], "int64")])
    return m.build()


def listed(interpreter, *inputs):
    return [result.tolist() for result in run(interpreter, inputs)]


def agree(content, feeds, backend="CpuAcc"):
    ours, theirs = open_in_armpy(content, backend), open_in_litert(content, "builtin")
    for feed in feeds:
        assert listed(ours, *feed) == listed(theirs, *feed)
    return ours


SENTENCES = [[fresh(each.split(b"|"))] for each in (b"the|cat|", b"cat|dog|sat|the|the", b"sat", b"a|||cat")]


def test_a_classifier_needs_python_only_to_fill_its_tables(python_runs):
    ours = agree(classifier(), SENTENCES[:1])
    python_runs.clear()
    theirs = open_in_litert(classifier(), "builtin")
    for feed in SENTENCES:
        assert listed(ours, *feed) == listed(theirs, *feed)
    assert not python_runs
    assert {record.backend for record in ours.placement()} == {"CpuAcc"}


def test_a_classifier_runs_on_the_reference_alone():
    agree(classifier(), SENTENCES, "CpuRef")


def test_a_copy_keeps_its_tables(python_runs):
    ours = agree(classifier(), SENTENCES[:2])
    twin = pickle.loads(pickle.dumps(ours))
    python_runs.clear()
    assert listed(twin, *SENTENCES[3]) == listed(ours, *SENTENCES[3])
    assert not python_runs


def test_saved_plans_hold_no_pointers(tmp_path):
    options = {"CpuAcc": {"CachedNetworkFilePath": str(tmp_path / "plan"), "SaveCachedNetwork": True}}
    labels, copies = ModelBuilder(0), ModelBuilder(0)
    labels.op("GATHER", [LABELS, labels.input([2, 0])])
    copies.op("TILE", [copies.input(LABELS), [2]])
    for m in (labels, copies, labels, copies):
        content, feed = m.build(), m.feeds()[0]
        ours = open_in_armpy(content, "CpuAcc", backend_options=options)
        assert listed(ours, *feed) == listed(open_in_litert(content), *feed)
        del ours
        gc.collect()


@quick
@given(st.lists(words, min_size=1, max_size=40), st.lists(words, min_size=1, max_size=10), st.booleans())
def test_a_table_finds_what_litert_finds(stored, others, by_string):
    numbers = np.array([(len(word) << 61) - (1 << 63) + sum(word) & (1 << 64) - 1 for word in stored], np.uint64)
    columns = [fresh(stored), numbers.view(np.int64)]
    keys, values = columns if by_string else columns[::-1]
    queries = fresh(stored + others) if by_string else np.concatenate([keys, keys[: len(others)] ^ 1])
    m = ModelBuilder(0)
    table = filled_table(m, keys, values)
    default = np.array([-7]) if by_string else [b"none"]
    m.op("HASHTABLE_FIND", [table, m.input(queries), default], "int64" if by_string else "string")
    m.op("HASHTABLE_SIZE", [table], "int64")
    agree(m.build(), [[queries], [queries], [queries[::-2].copy()]])


@quick
@given(st.lists(words, min_size=1, max_size=6), st.lists(words, max_size=4), st.sampled_from(["EQUAL", "NOT_EQUAL"]))
def test_strings_compare_by_their_text(some, others, code):
    m = ModelBuilder(0)
    feed = [fresh(some).reshape(-1, 1), fresh(others + some)]
    m.op(code, [m.input(x) for x in feed], "bool")
    agree(m.build(), [feed])


def test_any_one_byte_tells_strings_apart():
    m = ModelBuilder(0)
    texts = [b"x" * size for size in range(20)]
    texts += [text[:place] + b"y" + text[place + 1 :] for text in texts for place in range(len(text))]
    feed = [fresh(texts).reshape(-1, 1), fresh(texts)]
    set(feed[1])  # which stores each one's hash, just below its text
    m.op("EQUAL", [m.input(x) for x in feed], "bool")
    agree(m.build(), [feed])


@quick
@given(st.text(" \t\nab\0é", max_size=24), st.integers(1, 4), st.integers(-1, 3), st.booleans())
def test_skip_grams_are_those_of_litert(sentence, size, skip, shorter):
    m = ModelBuilder(0)
    m.op("SKIP_GRAM", [m.input([b"a b"])], ngram_size=size, max_skip_size=skip, include_all_ngrams=shorter)
    feed = [fresh([sentence.encode().rstrip(b"\0")])]
    for backend in ("CpuAcc", "CpuRef"):
        agree(m.build(), [feed], backend)


def test_a_long_gram_with_wide_gaps_explores_no_dead_ends():
    m, sentence = ModelBuilder(0), b" ".join([b"word"] * 200)
    m.op("SKIP_GRAM", [m.input([sentence])], ngram_size=200, max_skip_size=200)
    assert listed(open_in_armpy(m.build(), "CpuAcc"), fresh([sentence])) == [[sentence]]


MOVES = {
    "transpose": lambda m, x: m.op("TRANSPOSE", [x, [2, 0, 1]]),
    "reshape": lambda m, x: m.op("RESHAPE", [x, [1, -1, 1]]),
    "tile": lambda m, x: m.op("TILE", [x, [1, 2, 3]]),
    "join": lambda m, x: m.op("CONCATENATION", [x, x], axis=1),
    "gather": lambda m, x: m.op("GATHER", [x, [0, 0]], axis=2),
    "reverse": lambda m, x: m.op("REVERSE_V2", [x, [1]]),
    "slice": lambda m, x: m.op("STRIDED_SLICE", [x, [0] * 3, [0] * 3, [1, -2, 1]], begin_mask=7, end_mask=7),
    "split": lambda m, x: m.op("UNPACK", [m.op("PACK", [x, x], values_count=2, axis=1)], [x, x], num=2, axis=1)[1],
}


@quick
@given(st.lists(st.sampled_from(list(MOVES)), min_size=1, max_size=5), st.integers(0, 99))
def test_strings_move_as_numbers_do(moves, seed):
    """LiteRT refuses most of these on strings, so it moves their numbers."""
    models = ModelBuilder(0), ModelBuilder(0)
    for m, type, wanted in zip(models, ("string", "int32"), ([b"1"], [1]), strict=True):
        x = m.input((2, 3, 4), type, signature=(-1, -1, -1))
        for move in moves:
            x = MOVES[move](m, x)
        m.output(x, m.op("TRANSPOSE", [m.op("EQUAL", [x, wanted], "bool"), [1, 2, 0]]))
    ours, theirs = open_in_armpy(models[0].build(), "CpuAcc"), open_in_litert(models[1].build(), "builtin")
    rng = np.random.default_rng(seed)
    for _ in range(3):
        numbers = rng.integers(0, 20, rng.integers(1, 6, 3), np.int32)
        (strings, equal), expected = run(ours, [numbers.astype("S")]), listed(theirs, numbers)
        assert [strings.astype("S").astype(int).tolist(), equal.tolist()] == expected
    assert {record.backend for record in ours.placement()} == {"CpuAcc"}


def moved(m, x):
    return m.op("TILE", [m.op("GATHER", [x, [2, 0]]), [2]])


def in_a_variable(m, x):
    setup = call_once(m)
    assign(setup, handle(setup, "latest"), setup.constant([b"none"] * 3))
    variable = handle(m, "latest")
    m.output(read(m, variable, x))
    assign(m, variable, x)


def in_a_branch(m, x):
    branches = [subgraph(m, [x], lambda g, own, to=to: [g.op("GATHER", [own, to])]) for to in ([2, 0], [1])]
    test = m.op("EQUAL", [m.op("GATHER", [x, [0]]), [b"first 2"]], "bool")
    m.op("IF", [test, x], [x], then_subgraph_index=branches[0], else_subgraph_index=branches[1])


def in_a_loop(m, x):
    m.output(*repeat(m, m, m.constant(3), [x], lambda g, _, own: [g.op("GATHER", [own, [1, 2, 0]])]))


def beside_the_reference(m, x):
    m.output(y := moved(m, x), m.op("LSH_PROJECTION", [m.constant((2, 3)), y], "int32", type=1))


PROGRAMS = [moved, in_a_variable, in_a_branch, in_a_loop, beside_the_reference, lambda m, x: m.output(x)]


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_reference_is_given_back(program):
    m = ModelBuilder(0)
    program(m, m.input((3,), "string"))
    ours, reference = (open_in_armpy(m.build(), backend) for backend in ("CpuAcc", "CpuRef"))
    feeds = [fresh([b"first %d" % turn, b"second", b"third"]) for turn in range(6)]
    before = [list(map(sys.getrefcount, feed)) for feed in feeds]
    for feed in feeds:
        assert listed(ours, feed) == listed(reference, feed)
    del reference
    gc.collect()
    assert [list(map(sys.getrefcount, feed)) for feed in feeds[:4]] == before[:4]
    del ours
    gc.collect()
    assert [list(map(sys.getrefcount, feed)) for feed in feeds] == before


@pytest.mark.parametrize("program", [moved, in_a_variable, in_a_branch])
def test_strings_pass_between_stages_natively(program, python_runs):
    m = ModelBuilder(0)
    program(m, m.input((3,), "string"))
    ours = open_in_armpy(m.build(), "CpuAcc")
    run(ours, [fresh(LABELS)])
    python_runs.clear()
    run(ours, [fresh([b"first 2", b"b", b"c"])])
    assert not python_runs


@pytest.mark.parametrize("profiled", [False, True])
def test_the_runtime_takes_and_gives_strings(profiled):
    m, runtime, parser = ModelBuilder(0), ann.IRuntime(), ann.ITfLiteParser()
    m.op("TILE", [m.input((2,), "string"), [2]], m.tensor("string", (4,)))
    network = parser.CreateNetworkFromBinary(m.build())
    number, _ = runtime.LoadNetwork(
        ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec(), ann.OptimizerOptions())[0]
    )
    runtime.GetProfiler(number).EnableProfiling(profiled)
    (source,), (result,) = parser.GetSubgraphInputTensorNames(0), parser.GetSubgraphOutputTensorNames(0)
    outputs = ann.make_output_tensors([parser.GetNetworkOutputBindingInfo(0, result)])
    feeds = [fresh(LABELS[:2]), fresh(LABELS[1:])]
    before = list(map(sys.getrefcount, feeds[0]))
    for feed in feeds:
        inputs = ann.make_input_tensors([parser.GetNetworkInputBindingInfo(0, source)], [feed])
        runtime.EnqueueWorkload(number, inputs, outputs)
        assert outputs[0][1].get_memory_area().tolist() == feed.tolist() * 2
    assert list(map(sys.getrefcount, feeds[0])) == before


def test_a_result_outlives_its_interpreter():
    m = ModelBuilder(0)
    m.op("SKIP_GRAM", [m.input([b"a b"])], ngram_size=2)
    m.op("GATHER", [LABELS, m.input([2])])
    results = run(open_in_armpy(m.build(), "CpuAcc"), [fresh([b"one two three"]), np.int32([1])])
    gc.collect()
    assert [each.tolist() for each in results] == [[b"one two", b"two three"], [b"neutral"]]
    kept = fresh([b"held only by its array"])
    assert sys.getrefcount(results[0][0]) == sys.getrefcount(kept[0])


def test_another_thread_may_replace_the_strings_of_a_view():
    m = ModelBuilder(0)
    m.op("TILE", [m.input((64,), "string"), [64]])
    ours = open_in_armpy(m.build(), "CpuAcc")
    source, result = (details[0]["index"] for details in (ours.get_input_details(), ours.get_output_details()))
    view, done = ours.tensor(source)(), threading.Event()

    def replace():
        while not done.wait(1e-5):
            view[:] = fresh([b"word" * 200] * 64)

    (thread := threading.Thread(target=replace)).start()
    try:
        for _ in range(200):
            ours.invoke()
            assert set(ours.get_tensor(result)[:64]) <= {b"", b"word" * 200}
    finally:
        done.set()
        thread.join()


def test_an_object_that_is_no_string_is_never_read_as_one():
    ours = agree(classifier(), SENTENCES[:1])
    ours.tensor(ours.get_input_details()[0]["index"])()[1] = 2.5
    with pytest.raises(ArmnnException, match="must be an object of type bytes"):
        ours.invoke()
    assert listed(ours, *SENTENCES[0])[1] == [b"the", b"cat"]


def test_a_table_that_is_never_filled_is_an_error_every_time():
    m = ModelBuilder(0)
    m.op("HASHTABLE_FIND", [m.op("HASHTABLE", [], "resource"), m.input([b"a"]), np.array([0])], "int64")
    ours = Interpreter(model_content=m.build())
    ours.allocate_tensors()
    for _ in range(2):
        with pytest.raises(ArmnnException, match="never filled"):
            ours.invoke()
