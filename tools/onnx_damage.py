"""ONNX's own operator tests, damaged, for fuzz_models.py."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from armpy.value import Array

Change = Callable[[Any], Any]
"""Gives a wrong number, list or bytes for a right one."""

_WORDS = [b"", b"none", b"linear", b"cubic", b"reverse", b"SAME_LOWER", b"reflect", b"max", b"\xff"]


@functools.cache
def case_groups() -> list[list[Any]]:
    """By their last operator."""
    groups: dict[str, list[Any]] = {}
    with warnings.catch_warnings(action="ignore"):
        for case in load_model_tests(kind="node"):
            if "_expanded" not in case.name and case.model:
                groups.setdefault(case.model.graph.node[-1].op_type, []).append(case)
    return list(groups.values())


def drawn_model(rng: np.random.Generator) -> tuple[str, onnx.ModelProto, list[Any]]:
    """Its name, the model and its inputs. Half of the time all but the first are constants, as weights would be."""
    group = case_groups()[rng.integers(len(case_groups()))]
    case = group[rng.integers(len(group))]
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    samples = [onnx.numpy_helper.to_array(s) if isinstance(s, onnx.TensorProto) else s for s in case.data_sets[0][0]]
    samples = [np.asarray(sample) if isinstance(sample, np.generic) else sample for sample in samples]
    if rng.random() < 0.5 and all(isinstance(sample, np.ndarray) for sample in samples):
        pairs = zip(samples[1:], model.graph.input[1:], strict=False)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, given.name) for array, given in pairs)
        del model.graph.input[1:], samples[1:]
    for output in model.graph.output:
        output.ClearField("type")
    return case.name, model, samples


def damage_fields(model: onnx.ModelProto, rng: np.random.Generator, changed: Change) -> None:
    """Wrong attributes, wiring, opsets or constants in a well-formed file."""
    names = ["", *(name for node in model.graph.node for name in (*node.input, *node.output))]
    for _ in range(rng.integers(1, 4)):
        _add_attribute(model.graph.node[rng.integers(len(model.graph.node))], rng)
        fields = list(_fields(model))
        message, name = fields[rng.integers(len(fields))]
        old = getattr(message, name)
        try:
            if name in ("input", "output"):
                old[rng.integers(len(old))] = names[rng.integers(len(names))]
            elif isinstance(old, bytes):
                setattr(message, name, _WORDS[rng.integers(len(_WORDS))] if name == "s" else changed(old).tobytes())
            elif isinstance(old, (int, float)):
                setattr(message, name, changed(old))
            else:
                old[:] = changed(list(old))
        except (ValueError, TypeError):  # the value does not fit its field
            continue


def _add_attribute(node: onnx.NodeProto, rng: np.random.Generator) -> None:
    """One that the node leaves at its default, so that it can be damaged too."""
    given = {attribute.name for attribute in node.attribute}
    known = onnx.defs.get_schema(node.op_type, node.domain).attributes
    defaults = [known[name].default_value for name in sorted(known) if name not in given]
    if defaults := [default for default in defaults if default.type]:
        node.attribute.append(defaults[rng.integers(len(defaults))])


def _fields(message: Any) -> Iterator[tuple[Any, str]]:
    for field, value in message.ListFields():
        if field.message_type:
            for member in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(member)
        elif field.name in ("input", "output") or (
            field.type != field.TYPE_STRING and field.name not in ("type", "ir_version", "strings", "string_data")
        ):
            yield message, field.name


def damage_tensor(model: onnx.ModelProto, samples: list[Any], rng: np.random.Generator, changed: Change) -> None:
    """An input or a constant gets another type, shape or element, and its declaration or its data to match."""
    arrays = [*samples, *map(onnx.numpy_helper.to_array, model.graph.initializer)]
    place = rng.integers(len(arrays) or 1)
    if not arrays or not isinstance(arrays[place], np.ndarray) or arrays[place].dtype.kind not in "biuf":
        return
    array = _changed_array(arrays[place], rng, changed)
    if place < len(samples):
        samples[place], code = array, onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input[place].type.CopyFrom(onnx.helper.make_tensor_type_proto(code, array.shape))
    else:
        tensor = model.graph.initializer[place - len(samples)]
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def _changed_array(array: Array, rng: np.random.Generator, changed: Change) -> Array:
    with np.errstate(all="ignore"):
        match rng.integers(3):
            case 0:
                return array.astype(rng.choice(list("?bBhilLefd")))
            case 1 if array.size:
                items = array.ravel().tolist()
                place = rng.integers(len(items))
                items[place] = changed(items[place])
                return np.array(items).astype(array.dtype).reshape(array.shape)
        return np.resize(array, [size % 64 for size in changed(array.shape)])
