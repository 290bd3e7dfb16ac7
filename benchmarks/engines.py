"""The engines that are compared. Each is imported only when it is asked for."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Call: TypeAlias = Callable[[], object]
Opener: TypeAlias = Callable[[str, int, Sequence[Any]], Call]
"""From a model's path, a thread count and the input arrays to a call that sets, runs and reads."""

MODULES = {"armpy": "armpy.tflite", "LiteRT": "ai_edge_litert.interpreter", "OpenVINO": "openvino"}


def import_engine(engine: str) -> Opener:
    module = importlib.import_module(MODULES[engine])
    if engine == "OpenVINO":
        return functools.partial(_open_openvino, module.Core())
    return functools.partial(_open_interpreter, module.Interpreter)


def _open_interpreter(kind: Any, path: str, threads: int, inputs: Sequence[Any]) -> Call:
    interpreter = kind(model_path=path, num_threads=threads)
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
    return interpreter_call(interpreter, inputs)


def interpreter_call(interpreter: Any, inputs: Sequence[Any]) -> Call:
    interpreter.allocate_tensors()
    feeds = [(detail["index"], array) for detail, array in zip(interpreter.get_input_details(), inputs, strict=True)]
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def call() -> None:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        for index in outputs:
            interpreter.get_tensor(index)

    return call


def _open_openvino(core: Any, path: str, threads: int, inputs: Sequence[Any]) -> Call:
    model = core.read_model(path)
    model.reshape({index: list(array.shape) for index, array in enumerate(inputs)})
    # Without the precision hint, it computes in 16 bits on the CPUs that can.
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    return functools.partial(core.compile_model(model, "CPU", settings).create_infer_request().infer, list(inputs))
