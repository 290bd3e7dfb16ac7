"""Load a .tflite file and classify a picture, with the calls of a PyArmNN script."""

from importlib.resources import files

import numpy as np
from PIL import Image

import armpy as ann

DATA = files("armpy") / "cli" / "data"

parser = ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile(str(DATA / "digits.tflite"))
source = parser.GetNetworkInputBindingInfo(0, parser.GetSubgraphInputTensorNames(0)[0])
result = parser.GetNetworkOutputBindingInfo(0, parser.GetSubgraphOutputTensorNames(0)[0])

runtime = ann.IRuntime(ann.CreationOptions())
backends = [ann.BackendId("CpuAcc"), ann.BackendId("CpuRef")]
optimized, messages = ann.Optimize(network, backends, runtime.GetDeviceSpec(), ann.OptimizerOptions())
network_id, _ = runtime.LoadNetwork(optimized)

picture = (np.asarray(Image.open(str(DATA / "seven.png")), np.int16) - 128).astype(np.int8)
outputs = ann.make_output_tensors([result])
runtime.EnqueueWorkload(network_id, ann.make_input_tensors([source], [picture]), outputs)
(scores,) = ann.workload_tensors_to_ndarray(outputs)

chance = ann.dequantize(scores.max(), result[1].GetQuantizationScale(), result[1].GetQuantizationOffset(), "int8")
print(f"top class {scores.argmax()}, with a score of {chance:.2f}")
