"""Read an ONNX model into subgraphs of typed tensors and operators, with every function in place of its calls."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

import armpy.onnx.operators  # noqa: F401 - it registers the translations
from armpy.errors import ParseException
from armpy.frontend.view import OperatorView, TensorView
from armpy.limits import MAX_INLINED_OPERATORS, MAX_OPERATORS, MAX_RANK, MAX_SUBGRAPH_NESTING
from armpy.network.network import Source
from armpy.onnx import schemas
from armpy.onnx.datatypes import BOOL, FLOAT32, INT64, DType, from_type_proto, type_name
from armpy.onnx.files import ModelFile
from armpy.onnx.node import Attributes
from armpy.onnx.registry import TRAITS
from armpy.onnx.subgraph import Subgraph
from armpy.value import UNKNOWN_SHAPE, Array, Shape, Value, object_array

READ_AS_TENSORS = "Identity", "Constant"
_A = onnx.AttributeProto
_CONSTANT_TYPES: dict[str, DType] = {"float": FLOAT32, "floats": FLOAT32, "int": INT64, "ints": INT64}


class _Unwritten(ParseException):
    def __init__(self, name: str) -> None:
        super().__init__(f"no node gives tensor {name!r}, or the nodes that lead to it form a cycle")
        self.name = name


class _Scope:
    """The names of one graph, or of one call of a function. A function's `arguments` are its call's attributes."""

    def __init__(
        self,
        subgraph: Subgraph,
        opsets: Mapping[str, int],
        arguments: Mapping[str, onnx.AttributeProto],
        depth: int,
        outer: _Scope | None = None,
    ) -> None:
        if depth > MAX_SUBGRAPH_NESTING:
            raise ParseException(
                f"a function calls itself, or graphs and functions nest over {MAX_SUBGRAPH_NESTING} deep"
            )
        self.subgraph, self.opsets, self.arguments, self.depth, self._outer = subgraph, opsets, arguments, depth, outer
        self.names: dict[str, TensorView | None] = {"": None}

    def __getitem__(self, name: str) -> TensorView | None:
        if name not in self.names:
            if self._outer is None:
                raise _Unwritten(name)
            found = self._outer[name]
            self.names[name] = found and self.subgraph.capture(found, self._outer.subgraph)
        return self.names[name]

    def tensor(self, name: str) -> TensorView:
        if (found := self[name]) is None:
            raise _Unwritten(name)
        return found


class Model:
    """Subgraph 0 is the main graph. An initializer is a constant, unless it is among the inputs that are `fed`."""

    def __init__(self, source: ModelFile | str | os.PathLike[Any] | bytes, fed: Collection[str] = ()) -> None:
        self.file = source if isinstance(source, ModelFile) else ModelFile(source)
        self.subgraphs: list[Subgraph] = []
        self._fed = sorted(fed)
        proto = self.file.proto
        self._functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        self._node_count = self._inlined_count = 0
        scope = _Scope(self._new_subgraph(proto.graph.name), schemas.opsets_of(proto), {}, 0)
        for tensor, array in self.file.initializers():
            scope.names[tensor.name] = scope.subgraph.add_constant(array, tensor.name)
        self._add_sparse_constants(proto.graph, scope)
        for given in proto.graph.input:
            if given.name in fed or given.name not in scope.names:
                self._add_input(scope, given.name, from_type_proto(given.type), declared_shape(given))
        self._add_nodes(proto.graph.node, scope)
        self._add_outputs(proto.graph, scope)
        for declared, number in zip(proto.graph.output, scope.subgraph.outputs, strict=True):
            wanted, found = from_type_proto(declared.type), scope.subgraph.tensors[number].value.dtype
            if wanted is not None and wanted != found:
                raise ParseException(
                    f"output {declared.name!r} is declared {type_name(wanted)}, and is {type_name(found)}"
                )

    def source(self) -> Source:
        file, fed = self.file, self._fed
        return lambda: [*file.contents(), fed]

    def subgraph(self, number: int) -> Subgraph:
        return self.subgraphs[number]

    def _new_subgraph(self, name: str) -> Subgraph:
        self.subgraphs.append(Subgraph(len(self.subgraphs), name))
        return self.subgraphs[-1]

    def _add_sparse_constants(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            scope.names[name] = scope.subgraph.add_constant(self.file.dense_array(sparse), name)

    def _add_input(self, scope: _Scope, name: str, dtype: DType | None, shape: Shape) -> None:
        if dtype is None:
            raise ParseException(f"input {name!r} has no type, or one that armpy does not support")
        scope.names[name] = tensor = scope.subgraph.add_tensor(Value(shape, dtype, name=name))
        scope.subgraph.inputs.append(tensor.number)

    def _add_outputs(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        scope.subgraph.outputs += [scope.tensor(output.name).number for output in graph.output]

    def _add_nodes(self, nodes: Sequence[onnx.NodeProto], scope: _Scope) -> None:
        """ONNX wants them in an order that runs, but ONNX Runtime takes any, and so some tools write any."""
        pending, makers = list(range(len(nodes)))[::-1], dict[str, int]()
        done, waiting = set[int](), set[int]()
        while pending:
            if (number := pending.pop()) in done:
                continue
            try:
                self._add_node(nodes[number], scope)
                done.add(number)
            except _Unwritten as error:
                makers = makers or {name: position for position, node in enumerate(nodes) for name in node.output}
                waiting.add(number)
                if (maker := makers.get(error.name, number)) in waiting or maker in done:
                    raise
                pending += [number, maker]

    def _add_node(self, node: onnx.NodeProto, scope: _Scope) -> None:
        self._node_count += 1
        if self._node_count > MAX_OPERATORS:
            raise ParseException(f"the model has over {MAX_OPERATORS} nodes")
        inputs, names = [scope[name] for name in node.input], list(node.output)
        attributes = list(_resolved(node.attribute, scope.arguments))
        try:
            results = self._results(node, attributes, inputs, names, scope)
        except (ValueError, TypeError, LookupError) as error:
            raise ParseException(f"the {node.op_type} node that gives {names} is not valid: {error}") from error
        if any(names[len(results) :]):
            raise ParseException(f"the {node.op_type} node that gives {names} has too many outputs")
        for name, result in zip(names, results, strict=False):
            if name:
                scope.names[name] = result

    def _results(
        self,
        node: onnx.NodeProto,
        attributes: list[onnx.AttributeProto],
        inputs: list[TensorView | None],
        names: list[str],
        scope: _Scope,
    ) -> Sequence[TensorView | None]:
        domain, kind = schemas.domain_of(node), node.op_type
        if self._functions and (local := self._functions.get((node.domain, kind, node.overload))):
            return self._call(local, attributes, inputs, names, scope)
        code, opset, subgraph = schemas.code_of(domain, kind), scope.opsets.get(domain, 0), scope.subgraph
        if code == "Identity" and len(inputs) == 1:
            return inputs
        if code == "Constant":
            return [subgraph.add_constant(self._constant(attributes), names[0])]
        if not self._is_supported(domain, kind, opset):
            raise ParseException(self._describe_unsupported(domain, kind, opset))
        traits = TRAITS.get(code)
        while inputs and inputs[-1] is None:
            inputs.pop()
        schemas.check(domain, kind, opset, traits and traits.attributes, attributes, inputs)
        if traits:
            options = Attributes({attribute.name: self._attribute(attribute) for attribute in attributes})
            count = max((position + 1 for position, name in enumerate(names) if name), default=0)
            options.opset, options.output_count = opset, count
            op = OperatorView(len(subgraph.operators), code, options, inputs, [])
            if not traits.when or traits.when(op):
                inputs += self._add_bodies(options, inputs, scope)
                return subgraph.add_operator(op, names[:count], traits.output_types(op, count))
        function, defaults = schemas.function_of(node, attributes, opset, inputs)
        return self._call(function, [*defaults, *attributes], inputs, names, scope)

    def _call(
        self,
        function: onnx.FunctionProto,
        attributes: Sequence[onnx.AttributeProto],
        inputs: Sequence[TensorView | None],
        names: Sequence[str],
        caller: _Scope,
    ) -> list[TensorView | None]:
        self._inlined_count += len(function.node)
        if self._inlined_count > MAX_INLINED_OPERATORS:
            raise ParseException(f"the model's functions expand to over {MAX_INLINED_OPERATORS} nodes")
        arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *attributes)}
        scope = _Scope(caller.subgraph, {**caller.opsets, **schemas.opsets_of(function)}, arguments, caller.depth + 1)
        scope.names.update(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)))
        try:
            self._add_nodes(function.node, scope)
            return [scope[inner] if name else None for inner, name in zip(function.output, names, strict=False)]
        except _Unwritten as error:
            raise ParseException(f"in function {function.name!r}, {error}") from None

    def _add_bodies(self, options: Attributes, inputs: Sequence[TensorView | None], scope: _Scope) -> list[TensorView]:
        """Read the graphs among the attributes. Each takes, after its own inputs, the tensors that this returns."""
        graphs = {name: given for name, given in options.items() if isinstance(given, onnx.GraphProto)}
        for name, graph in graphs.items():
            inner = _Scope(self._new_subgraph(graph.name), scope.opsets, scope.arguments, scope.depth + 1, scope)
            for tensor in graph.initializer:
                inner.names[tensor.name] = inner.subgraph.add_constant(self.file.array(tensor), tensor.name)
            self._add_sparse_constants(graph, inner)
            own = [given for given in graph.input if given.name not in inner.names]
            # A body need not declare its types. They are those of the node's last inputs, after Loop's own two.
            padded = [*inputs, *[None] * (len(own) - len(inputs))]
            for position, (given, source) in enumerate(zip(own, padded[len(padded) - len(own) :], strict=True)):
                dtype = from_type_proto(given.type)
                implied = source.value.dtype if source else BOOL if position else INT64
                self._add_input(inner, given.name, implied if dtype is None else dtype, UNKNOWN_SHAPE)
            self._add_nodes(graph.node, inner)
            self._add_outputs(graph, inner)
            inner.subgraph.output_shapes = [declared_shape(output) for output in graph.output]
            options[name] = inner.subgraph
        captured = [
            scope.subgraph.tensors[n] for n in dict.fromkeys(n for name in graphs for n in options[name].captured)
        ]
        for name in graphs:
            options[name].inputs += [options[name].capture(tensor, scope.subgraph).number for tensor in captured]
        return captured

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        match attribute.type:
            case _A.INT:
                return attribute.i
            case _A.INTS:
                return attribute.ints[:]
            case _A.STRING:
                return _text(attribute.s)
            case _A.STRINGS:
                return list(map(_text, attribute.strings))
            case _A.TENSOR:
                return self.file.array(attribute.t)
            case _A.SPARSE_TENSOR:
                return self.file.dense_array(attribute.sparse_tensor)
            case _A.TYPE_PROTO:
                return from_type_proto(attribute.tp)
        return onnx.helper.get_attribute_value(attribute)

    def _constant(self, attributes: Sequence[onnx.AttributeProto]) -> Array:
        (attribute,) = attributes
        if attribute.type in (_A.STRING, _A.STRINGS):
            return object_array(attribute.strings[:]) if attribute.type == _A.STRINGS else np.array(attribute.s, object)
        given = self._attribute(attribute)
        return given if isinstance(given, np.ndarray) else np.array(given, _CONSTANT_TYPES[attribute.name[6:]])

    def _is_supported(self, domain: str, kind: str, opset: int) -> bool:
        traits = TRAITS.get(schemas.code_of(domain, kind))
        if traits and traits.attributes is not None:
            return True
        schema = schemas.schema_of(domain, kind, opset)
        return schema is not None and bool(traits or schema.has_function or kind in READ_AS_TENSORS)

    def _describe_unsupported(self, *met: Any) -> str:
        proto, found = self.file.proto, {met}
        for nodes, owner in [(proto.graph.node, proto), *((function.node, function) for function in proto.functions)]:
            opsets = {**schemas.opsets_of(proto), **schemas.opsets_of(owner)}
            for node in _all_nodes(nodes):
                key = schemas.domain_of(node), node.op_type, opsets.get(schemas.domain_of(node), 0)
                if (node.domain, node.op_type, node.overload) not in self._functions and not self._is_supported(*key):
                    found.add(key)
        listed = (
            f"{kind!r} of {domain or 'ai.onnx'!r}, opset {opset}" for domain, kind, opset in sorted(found, key=str)
        )
        return f"the model has operators that armpy does not support: {'; '.join(listed)}"


def declared_shape(declaration: onnx.ValueInfoProto) -> Shape:
    """With -1 for a size that may change."""
    described = declaration.type.tensor_type
    if not described.HasField("shape"):
        return UNKNOWN_SHAPE
    if len(described.shape.dim) > MAX_RANK:
        raise ParseException(f"tensor {declaration.name!r} is past the limit of rank {MAX_RANK}")
    return tuple(max(size.dim_value, -1) if size.HasField("dim_value") else -1 for size in described.shape.dim)


def _resolved(
    attributes: Iterable[onnx.AttributeProto], arguments: Mapping[str, onnx.AttributeProto]
) -> Iterator[onnx.AttributeProto]:
    """In a function, an attribute may stand for one of the call's, and is absent if that is."""
    for attribute in attributes:
        if not attribute.ref_attr_name:
            yield attribute
        elif attribute.ref_attr_name in arguments:
            named = onnx.AttributeProto()
            named.CopyFrom(arguments[attribute.ref_attr_name])
            named.name = attribute.name
            yield named


def _all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g.node)


_text = functools.partial(bytes.decode, errors="surrogateescape")
