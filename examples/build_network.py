"""Build a network by hand: a convolution that finds rising edges, then a ReLU."""

import numpy as np

import armpy as ann

network = ann.INetwork()
source = network.AddInputLayer(0, "picture")
source.GetOutputSlot(0).SetTensorInfo(ann.TensorInfo((1, 1, 6, 1), ann.DataType.Float32))

weights = ann.ConstTensor(ann.TensorInfo((1, 1, 2, 1)), np.float32([-1, 1]))
edges = network.AddConvolution2dLayer(
    ann.Convolution2dDescriptor(m_DataLayout=ann.DataLayout.NHWC), weights, name="edges"
)
rising = network.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.ReLu), "rising")

source.GetOutputSlot(0).Connect(edges.GetInputSlot(0))
edges.GetOutputSlot(0).Connect(rising.GetInputSlot(0))
rising.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))

runtime = ann.IRuntime()
optimized, messages = ann.Optimize(network, ["CpuAcc", "CpuRef"], runtime.GetDeviceSpec())
network_id, _ = runtime.LoadNetwork(optimized)
for record in optimized.GetPlacement():
    print(f"{record.name} runs on {record.backend}")

result = ann.Tensor(runtime.GetOutputTensorInfo(network_id, 0))
runtime.EnqueueWorkload(network_id, [(0, np.float32([0, 0, 5, 5, 1, 3]))], [(0, result)])
print(result.get_memory_area().tolist())
