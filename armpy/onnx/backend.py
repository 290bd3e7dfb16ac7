"""ONNX's standard backend interface. The module itself is the backend: `armpy.onnx.backend.prepare(model)`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from armpy.errors import ArmnnException, InvalidArgumentException
from armpy.onnx.datatypes import code_of
from armpy.onnx.schemas import NEWEST_OPSET
from armpy.onnx.session import InferenceSession


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs are a list in the model's order, a mapping by name, or the only input's array."""
        if not isinstance(inputs, Mapping):
            names, given = self.session.input_names, inputs if isinstance(inputs, (list, tuple)) else [inputs]
            if len(given) > len(names):
                raise InvalidArgumentException(f"the model takes {len(names)} inputs, and was given {len(given)}")
            inputs = dict(zip(names, given, strict=False))
        return tuple(self.session.run(None, inputs))


class Backend(base.Backend):
    """Keyword arguments go to InferenceSession."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except ArmnnException:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | str | bytes | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise InvalidArgumentException(
                f"the device must be 'CPU', not {device!r}; choose others with backends=[...]"
            )
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(InferenceSession(source, **kwargs))

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """It takes an array for each input that the node names, and perhaps `opset_version`."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        types = {name: code_of(object if array.dtype.kind in "SU" else array.dtype) for name, array in arrays.items()}
        declared = [onnx.helper.make_tensor_value_info(name, types[name], arrays[name].shape) for name in arrays]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        version = kwargs.pop("opset_version", 1 if node.domain else min(onnx.defs.onnx_opset_version(), NEWEST_OPSET))
        graph = onnx.helper.make_graph([node], node.op_type, declared, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.run_model(model, arrays, device, **kwargs)


is_compatible, supports_device = Backend.is_compatible, Backend.supports_device
prepare, run_model, run_node = Backend.prepare, Backend.run_model, Backend.run_node
run = run_model
