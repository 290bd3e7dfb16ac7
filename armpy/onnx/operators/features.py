"""The operators of ai.onnx.ml that prepare features, and that name results."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.containers import UnzipMap, ZipRows, ZipRowsDescriptor
from armpy.limits import MAX_STRINGS
from armpy.network.slots import IOutputSlot
from armpy.onnx.datatypes import FLOAT32, INT64, STRING, DType, item_type, map_of, sequence_of
from armpy.onnx.node import Node
from armpy.onnx.operators.casts import converted
from armpy.onnx.operators.scatter import scattered
from armpy.onnx.operators.strings import as_stored, found_in
from armpy.onnx.registry import declared, input_type, macro, operator, translates
from armpy.onnx.tensor import Tensor, concat
from armpy.value import container_of

_TYPES = {"string": STRING, "int64": INT64, "float": FLOAT32}
_DEFAULTS = {"string": "_Unused", "int64": -1, "float": -0.0}


def as_rows(x: Tensor) -> Tensor:
    """A vector is one row."""
    return x.reshape(1, x.size) if x.rank < 2 else x.reshape(x.shape[0], math.prod(x.shape[1:]))


@operator("ai.onnx.ml.Scaler", gives=FLOAT32)
def scaler(node: Node, x: Tensor) -> Tensor:
    return ((x if x.dtype.kind == "f" else x.cast(FLOAT32)) - node.get("offset", 0)) * node.get("scale", 1)


@operator("ai.onnx.ml.Normalizer", gives=FLOAT32)
def normalizer(node: Node, x: Tensor) -> Tensor:
    x, norm = x.cast(FLOAT32), node.choice("norm", "MAX", "L1", "L2")
    size = (
        x.max(-1, True) if norm == "MAX" else abs(x).sum(-1, True) if norm == "L1" else x.square().sum(-1, True).sqrt()
    )
    return x / size.equal(0).where(1, size)


@operator("ai.onnx.ml.Binarizer")
def binarizer(node: Node, x: Tensor) -> Tensor:
    return (x if x.dtype.kind == "f" else x.cast(np.float64)) > node.get("threshold", 0.0)


@operator("ai.onnx.ml.Imputer")
def imputer(node: Node, x: Tensor) -> Tensor:
    kind = "float" if x.dtype.kind == "f" else "int64"
    missing = node.get(f"replaced_value_{kind}", 0)
    return (x.not_equal(x) if math.isnan(missing) else x.equal(missing)).where(node[f"imputed_value_{kind}s"], x)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return (x.unsqueeze(0) if x.rank == 1 else x).take(indices.reshape(indices.size), -1)


@operator("ai.onnx.ml.FeatureVectorizer", gives=FLOAT32)
def feature_vectorizer(node: Node, *inputs: Tensor) -> Tensor:
    widths = node["inputdimensions"]
    parts = [as_rows(x).cast(FLOAT32)[:, :width] for x, width in zip(inputs, widths, strict=True)]
    return concat([x.pad([(0, 0), (0, width - x.shape[1])]) for x, width in zip(parts, widths, strict=True)], 1)


@operator("ai.onnx.ml.OneHotEncoder", gives=FLOAT32)
def one_hot_encoder(node: Node, x: Tensor) -> Tensor:
    if x.dtype == STRING:
        count = len(node["cats_strings"])
        is_hot = found_in(x, node["cats_strings"]).unsqueeze(-1).equal(node.arange(count))
    else:
        is_hot = x.cast(INT64).unsqueeze(-1).equal(node["cats_int64s"])
    hot = is_hot.cast(FLOAT32)
    if node.get("zeros", 1):
        return hot
    # An unknown category must be an error, which it is as the index -1.
    return hot * hot.like([1]).take(hot.max(-1, True).cast(INT64) - 1)


def _mapped(node: Node, x: Tensor, keys: list[Any], values: list[Any], default: Any) -> Tensor:
    require(len(keys) == len(values), "it needs a value for each key")
    return node.constant(as_stored([*values, default]), node.output_type()).take(found_in(x, keys))


def _other_side(op: OperatorView) -> DType:
    return INT64 if input_type(op, 0) == STRING else STRING


@operator("ai.onnx.ml.CategoryMapper", gives=_other_side)
def category_mapper(node: Node, x: Tensor) -> Tensor:
    return _between(node, x, node["cats_strings"], node["cats_int64s"])


def _between(node: Node, x: Tensor, strings: list[str], numbers: list[int]) -> Tensor:
    kind, keys, values = ("int64", strings, numbers) if x.dtype == STRING else ("string", numbers, strings)
    return _mapped(node, x, keys, values, node.get(f"default_{kind}", _DEFAULTS[kind]))


def _label_type(op: OperatorView) -> DType:
    if "values_tensor" in op.options:
        return np.dtype(op.options["values_tensor"].dtype)
    return next((dtype for kind, dtype in _TYPES.items() if f"values_{kind}s" in op.options), _other_side(op))


@operator("ai.onnx.ml.LabelEncoder", gives=_label_type)
def label_encoder(node: Node, x: Tensor) -> Tensor:
    def listed(side: str) -> list[Any]:
        given = next((node.get(f"{side}_{kind}s") for kind in _TYPES if node.get(f"{side}_{kind}s")), None)
        return list(given or node[f"{side}_tensor"].ravel().tolist())

    if node.opset < 2:
        return _between(node, x, node["classes_strings"], list(range(len(node["classes_strings"]))))
    kind = {"O": "string", "f": "float"}.get(node.output_type().kind, "int64")
    default = node.get("default_tensor", np.array(node.get(f"default_{kind}", _DEFAULTS[kind]), object))
    return _mapped(node, x, listed("keys"), listed("values"), default.item())


def class_labels(options: Mapping[str, Any]) -> list[Any]:
    return list(
        options.get("classlabels_strings") or options.get("classlabels_ints") or options.get("classlabels_int64s", ())
    )


def label_type(op: OperatorView) -> DType:
    return STRING if op.options.get("classlabels_strings") else INT64


@operator("ai.onnx.ml.ZipMap", gives=lambda op: sequence_of(map_of(label_type(op), FLOAT32)))
def zip_map(node: Node, x: Tensor) -> Tensor:
    return as_rows(x).through(ZipRows, ZipRowsDescriptor(class_labels(node.op.options)))


def _unzipped(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    pairs = input_type(op, 0)
    if container_of(pairs) != "map":
        raise ValueError("it takes a map")
    assert pairs.metadata
    return net.add(UnzipMap, None, op.inputs, declared(pairs.metadata["key"], item_type(pairs)))


def _dense(node: Node, wanted: list[Any], keys: Tensor, values: Tensor) -> Tensor:
    """The value of each wanted key, as one row. One that the map lacks is 0, or empty."""
    filled = concat([values, values.like([b"" if values.dtype == STRING else 0])], 0)
    columns = found_in(keys, wanted)
    sources = node.full([len(wanted) + 1], keys.size, INT64)
    return filled.take(scattered(node, sources, columns.unsqueeze(1), node.arange(keys.size))[:-1]).unsqueeze(0)


@translates("ai.onnx.ml.DictVectorizer", gives=lambda op: item_type(input_type(op, 0)))
def dict_vectorizer(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    wanted = op.options.get("string_vocabulary") or op.options["int64_vocabulary"]
    types = [item_type(input_type(op, 0))]
    return macro(net, op, lambda node, *sides: _dense(node, wanted, *sides), _unzipped(net, op), types)


def _cast_type(op: OperatorView) -> DType:
    return _TYPES[op.options.get("cast_to", "TO_FLOAT").removeprefix("TO_").lower()]


@translates("ai.onnx.ml.CastMap", gives=_cast_type)
def cast_map(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    def row(node: Node, keys: Tensor, values: Tensor) -> Tensor:
        values = converted(values, _cast_type(op))
        if node.choice("map_form", "DENSE", "SPARSE") == "DENSE":
            return values.unsqueeze(0)
        require(0 < node.get("max_map", 1) <= MAX_STRINGS, "max_map is out of range")
        return _dense(node, list(range(node.get("max_map", 1))), keys, values)

    return macro(net, op, row, _unzipped(net, op), [_cast_type(op)])
