"""Operators on strings, and counts of n-grams."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers import strings as layers
from armpy.layers.base import require
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import BOOL, FLOAT32, INT64, STRING
from armpy.onnx.node import Node
from armpy.onnx.operators.search import with_true_places
from armpy.onnx.registry import declared, macro, operator, translates
from armpy.onnx.tensor import Tensor


def as_stored(items: Iterable[Any]) -> list[Any]:
    """An attribute's strings or numbers, as a tensor holds them."""
    return [item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in items]


def found_in(x: Tensor, keys: Sequence[Any]) -> Tensor:
    """Each element's last position among the keys, or their count where it is none of them."""
    numbers = {key if key == key else math.nan: position for position, key in enumerate(as_stored(keys))}
    return x.through(layers.FindKeys, layers.FindKeysDescriptor(numbers, len(keys)), dtype=INT64)


@operator("StringConcat")
def string_concat(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return x.through(layers.JoinStrings, None, y)


@operator("RegexFullMatch", gives=BOOL)
def regex_full_match(node: Node, x: Tensor) -> Tensor:
    return x.through(layers.MatchPattern, layers.MatchPatternDescriptor(node["pattern"]), dtype=BOOL)


@translates("StringSplit", gives=(STRING, INT64))
def string_split(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    descriptor = layers.SplitStringsDescriptor(
        *as_stored([op.options.get("delimiter", ""), op.options.get("maxsplit", -1)])
    )
    return net.add(layers.SplitStrings, descriptor, op.inputs, declared(STRING, INT64))[: len(op.outputs)]


def _in_case(x: Tensor, action: str) -> Tensor:
    return x if action == "NONE" else x.through(layers.ChangeCase, layers.ChangeCaseDescriptor(action == "UPPER"))


@translates("StringNormalizer")
def string_normalizer(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    """Case follows Unicode's rules, whatever the locale."""

    def is_kept(node: Node, x: Tensor) -> Tensor:
        require(x.rank == 1 or x.shape[:-1] == (1,), "it takes one row of words")
        words, exact = node.get("stopwords", []), node.get("is_case_sensitive")
        keys = words if exact else [word.lower() for word in words]
        return found_in(_in_case(x.reshape(x.size), "NONE" if exact else "LOWER"), keys).equal(len(keys))

    def normalized(node: Node, places: Tensor, x: Tensor) -> Tensor:
        kept = x.take(places.squeeze(1), -1) if places.size else node.full((1,) * x.rank, b"", STRING)
        return _in_case(kept, node.choice("case_change_action", "NONE", "LOWER", "UPPER"))

    return with_true_places(net, op, macro(net, op, is_kept, op.inputs, [BOOL])[0], normalized, op.inputs, STRING)


@operator("TfIdfVectorizer", gives=FLOAT32)
def tf_idf(node: Node, x: Tensor) -> Tensor:
    pool, columns = as_stored(node["pool_strings" if x.dtype == STRING else "pool_int64s"]), node["ngram_indexes"]
    sections = enumerate(itertools.pairwise([*node["ngram_counts"], len(pool)]), 1)
    grams = [tuple(pool[at : at + n]) for n, (start, end) in sections for at in range(len(pool))[start:end:n]]
    lengths, width = range(node["min_gram_length"], node["max_gram_length"] + 1), max(columns) + 1
    counted = {gram: column for gram, column in zip(grams, columns, strict=True) if len(gram) in lengths}
    counts = x.through(layers.CountNgrams, layers.CountNgramsDescriptor(counted, width, node["max_skip_count"]))
    if (mode := node.choice("mode", "TF", "IDF", "TFIDF")) == "TF":
        return counts
    weights = np.ones(width)
    weights[: len(node.get("weights", ()))] = node.get("weights", ())
    return (counts.minimum(1) if mode == "IDF" else counts) * weights
