"""Networks of one layer, and attention in float64 with a loop for each query."""

import numpy as np

import armpy as ann
from armpy.conformance.calls import tensor
from armpy.layers.attention import BY_HEAD, axis_order


def run_layer(kind, descriptor, inputs, shape, backend, threads=1, constants=()):
    """An input may be None."""
    network, runtime = ann.INetwork(), ann.IRuntime()
    layer = network.AddLayer(kind, descriptor, "layer", (len(inputs), 1))
    layer.constants = list(constants)
    feed = [(index, tensor(array)) for index, array in enumerate(inputs) if array is not None]
    for slot in layer.input_slots:
        slot.optional = True
    for index, given in feed:
        source = network.AddInputLayer(index).GetOutputSlot(0)
        source.SetTensorInfo(given.GetInfo())
        source.Connect(layer.GetInputSlot(index))
    info = ann.TensorInfo(shape, ann.DataType_Float32)
    layer.GetOutputSlot(0).SetTensorInfo(info)
    layer.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    options = ann.OptimizerOptions(m_ModelOptions={"CpuAcc": {"NumberOfThreads": threads}})
    network_id, _ = runtime.LoadNetwork(ann.Optimize(network, [backend], runtime.GetDeviceSpec(), options)[0])
    outputs = ann.make_output_tensors([(0, info)])
    runtime.EnqueueWorkload(network_id, feed, outputs)
    return ann.workload_tensors_to_ndarray(outputs)[0]


def relaid(array, layout):
    """From [batch, head, position, depth]."""
    return np.ascontiguousarray(array.transpose(axis_order(BY_HEAD, layout)))


def attended(d, queries, keys, values, mask=None, lengths=None):
    """All as [batch, head, position, depth]."""
    (batch, heads, length, depth), (_, groups, positions, value_depth) = queries.shape, values.shape
    result = np.full((batch, heads, length, value_depth), 0.0 if d.m_ZeroHiddenRows else np.nan)
    if mask is not None and mask.dtype == bool:
        mask = np.where(mask, 0, -np.inf)
    added = np.broadcast_to(0.0 if mask is None else mask, (batch, heads, length, positions))
    for b, h, row in np.ndindex(batch, heads, length):
        filled = positions if lengths is None else min(max(lengths[b % len(lengths)], 0), positions)
        own = row + (filled - length if d.m_FirstPosition is None else d.m_FirstPosition)
        seen = np.arange(
            max(own - d.m_Window + 1, 0) if d.m_Window else 0, min(own + 1, filled) if d.m_Causal else filled
        )
        seen = seen[added[b, h, row, seen] != -np.inf]
        if len(seen):
            k, v = (x[b % len(x), h * groups // heads, seen].astype(np.float64) for x in (keys, values))
            logits = k @ queries[b, h, row] * (d.m_Scale or depth**-0.5)
            logits = d.m_LogitCap * np.tanh(logits / d.m_LogitCap) if d.m_LogitCap else logits
            logits = logits + added[b, h, row, seen]
            weights = np.exp(logits - logits.max())
            result[b, h, row] = weights / weights.sum() @ v
    return result
