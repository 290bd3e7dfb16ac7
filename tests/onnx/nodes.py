"""Models of one node, and their comparison with ONNX Runtime on each CPU backend while shapes change."""

import numpy as np

from .graphs import assert_agrees, onnx


def _type_of(array):
    return onnx.helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype)


def _shape_of(arrays):
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(a.shape for a in arrays), strict=True)]


def node_model(kind, inputs, outputs=1, opset=21, **attributes):
    """The model and its feeds. An input is a list with an array for each call, or a constant, or None."""
    domain, _, kind = kind.rpartition(".")
    names = ["" if given is None else f"x{position}" for position, given in enumerate(inputs)]
    fed = {name: given for name, given in zip(names, inputs, strict=True) if isinstance(given, list)}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, names, [f"y{n}" for n in range(outputs)], domain=domain, **attributes)],
        kind,
        [onnx.helper.make_tensor_value_info(name, _type_of(a[0]), _shape_of(a)) for name, a in fed.items()],
        [onnx.ValueInfoProto(name=f"y{n}") for n in range(outputs)],
        [
            onnx.numpy_helper.from_array(np.asarray(given), name)
            for name, given in zip(names, inputs, strict=True)
            if name and name not in fed
        ],
    )
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid(domain, opset)])
    return model, [dict(zip(fed, arrays, strict=True)) for arrays in zip(*fed.values(), strict=True)]


def check_node(kind, inputs, outputs=1, opset=21, native=True, steps=0, tolerance=1e-4, **attributes):
    """With `native`, CpuAcc must take every layer."""
    model, feeds = node_model(kind, inputs, outputs, opset, **attributes)
    assert_agrees(model, feeds[0], backend="CpuRef", steps=steps, tolerance=tolerance)
    session = assert_agrees(model, *feeds, steps=steps, tolerance=tolerance)
    assert not native or [record for record in session.placement() if record.backend == "CpuRef"] == []
    return session
