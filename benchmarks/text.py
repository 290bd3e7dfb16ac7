"""Time a text classifier with a vocabulary table against LiteRT, on new strings for every call."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

from armpy.cli.display import duration
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.tflite import Interpreter
from armpy.value import Array, object_array
from report import json_option, print_markdown, save_json
from timing import in_alternation, seconds_per_call

_WORDS, _WIDTH, _CLASSES, _SENTENCES, _ROUNDS = 20_000, 64, 20, 64, 5


def classifier(vocabulary: Array, tokens: int) -> bytes:
    """As Keras has it: a lookup, a mean of embeddings and two dense layers. It gives the scores and the best label."""
    m = ModelBuilder()
    setup = m.subgraph()
    m.op("CALL_ONCE", [], [], init_subgraph_index=setup)

    def table(number: int, keys: Array, values: Array) -> Any:
        key_type, value_type = ("string" if column.dtype == object else "int64" for column in (keys, values))
        kinds: dict[str, Any] = {"table_id": number, "key_dtype": key_type, "value_dtype": value_type}
        filled, found = (graph.op("HASHTABLE", [], graph.tensor("resource", (1,)), **kinds) for graph in (setup, m))
        setup.op("HASHTABLE_IMPORT", [filled, keys, values], [])
        return found

    def dense(x: Any, width: int, **options: Any) -> Any:
        inputs = [x, m.constant((width, _WIDTH), low=-0.3, high=0.3), m.constant((width,))]
        return m.op("FULLY_CONNECTED", inputs, m.tensor("float32", (1, width)), **options)

    words = table(1, vocabulary, np.arange(1, len(vocabulary) + 1))
    labels = table(2, np.arange(_CLASSES), object_array([b"topic %d" % number for number in range(_CLASSES)]))
    text = m.input((1, tokens), "string", signature=(1, -1))
    ids = m.op("HASHTABLE_FIND", [words, text, np.array([0])], m.tensor("int64", text.shape))
    rows = m.op("GATHER", [m.constant((len(vocabulary) + 1, _WIDTH)), ids], m.tensor("float32", (1, tokens, _WIDTH)))
    mean = m.op("MEAN", [rows, [1]], m.tensor("float32", (1, _WIDTH)))
    logits = dense(dense(mean, _WIDTH, fused_activation_function="RELU"), _CLASSES)
    scores = m.op("SOFTMAX", [logits], m.tensor("float32", logits.shape), beta=1.0)
    best = m.op("ARG_MAX", [scores, 1], m.tensor("int64", (1,)), output_type="INT64")
    m.output(scores, m.op("HASHTABLE_FIND", [labels, best, [b""]], m.tensor("string", (1,))))
    return m.build()


def classifying(interpreter: Any, sentences: Sequence[Array]) -> Callable[[], None]:
    source, pending = interpreter.get_input_details()[0]["index"], itertools.cycle(sentences)
    results = [detail["index"] for detail in interpreter.get_output_details()]
    resizes = len({sentence.shape for sentence in sentences}) > 1

    def classify() -> None:
        sentence = next(pending)
        if resizes:
            interpreter.resize_tensor_input(source, sentence.shape)
            interpreter.allocate_tensors()
        interpreter.set_tensor(source, sentence)
        interpreter.invoke()
        for result in results:
            interpreter.get_tensor(result)

    return classify


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.FloatRange(0), default=0.3, help="For each engine and row.")
@json_option
def main(seconds: float, json_path: Path | None) -> None:
    """Time `set_tensor`, `invoke` and `get_tensor` on one thread. The answers are first held to LiteRT's."""
    rng = np.random.default_rng(0)
    spelled = (rng.integers(ord("a"), ord("z") + 1, rng.integers(3, 12), np.uint8).tobytes() for _ in itertools.count())
    known = object_array(list(itertools.islice(spelled, _WORDS)))
    spoken = np.array([*known, *itertools.islice(spelled, _WORDS // 10)])
    rows, results = [], []
    for (fewest, most), kind in itertools.product([(16, 16), (256, 256), (4, 64)], ["object", "S", "U"]):
        sentences = [rng.choice(spoken, (1, rng.integers(fewest, most + 1))).astype(kind) for _ in range(_SENTENCES)]
        content = classifier(known, most)
        engines = {"armpy": Interpreter(model_content=content, num_threads=1), "LiteRT": LiteRT(model_content=content)}
        for each in engines.values():
            each.allocate_tensors()
        for sentence in sentences[:4]:
            ours, theirs = (run(each, [sentence]) for each in engines.values())
            if not (np.allclose(ours[0], theirs[0], atol=1e-4) and ours[1].tolist() == theirs[1].tolist()):
                raise click.ClickException("an answer differs from LiteRT's")
        timers = {name: functools.partial(seconds_per_call, classifying(e, sentences)) for name, e in engines.items()}
        our_time, their_time = in_alternation(timers, _ROUNDS, seconds).values()
        tokens = str(most) if fewest == most else f"{fewest} to {most}"
        results.append({"tokens": tokens, "array_type": kind, "armpy_seconds": our_time, "litert_seconds": their_time})
        rows.append([tokens, kind, duration(our_time), duration(their_time), f"{their_time / our_time:.2f}"])
    print_markdown(["Tokens", "Array type", "armpy", "LiteRT", "Speed-up"], rows, 2)
    save_json(json_path, results)


if __name__ == "__main__":
    main()
