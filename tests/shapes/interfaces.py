"""Each way to run a model, as a function from input arrays of any shape to output arrays."""

import sys
from functools import partial

import armpy as ann
from armpy.conformance.compare import run
from armpy.conformance.delegate import NO_FALLBACK, open_with_delegate
from armpy.tflite import Interpreter


def _interpreter(content, threads=1):
    interpreter = Interpreter(model_content=content, num_threads=threads, backends=["CpuAcc", "CpuRef"])
    interpreter.allocate_tensors()
    return partial(run, interpreter)


def _signature(content, threads=1):
    runner = Interpreter(model_content=content, num_threads=threads).get_signature_runner()
    return lambda arrays: list(runner(**{f"x{number}": array for number, array in enumerate(arrays)}).values())


def _network(content, threads=1):
    runtime, network = ann.IRuntime(), ann.ITfLiteParser().CreateNetworkFromBinary(content)
    options = ann.OptimizerOptions(m_ModelOptions={"CpuAcc": {"NumberOfThreads": threads}})
    optimized, _ = ann.Optimize(network, ["CpuAcc", "CpuRef"], runtime.GetDeviceSpec(), options)
    loaded, _ = runtime.LoadNetwork(optimized)
    infos = [runtime.GetOutputTensorInfo(loaded, number) for number in range(len(optimized.program.outputs))]

    def call(arrays):
        outputs = ann.make_output_tensors(enumerate(infos))
        runtime.EnqueueWorkload(loaded, enumerate(arrays), outputs)
        return ann.workload_tensors_to_ndarray(outputs)

    return call


def _delegate(content, threads=1):
    options = {"backends": "CpuAcc,CpuRef", "number-of-threads": str(threads), **NO_FALLBACK}
    return partial(run, open_with_delegate(content, options))


INTERFACES = {"interpreter": _interpreter, "signature": _signature, "network": _network, "delegate": _delegate}


def built(model):
    """With the signature that one of the interfaces needs."""
    model.signature_key = "main"
    return model.build()


def python_calls(function, *arguments):
    """How many Python functions it enters."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return events.count("call")
