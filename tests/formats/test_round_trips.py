"""Random networks keep their answers through both formats, and back."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import armpy as ann
from armpy.armnn.serializer import serialized
from armpy.conformance.calls import tensor
from armpy.tflite import export

from .networks import Builder, in_litert, read, results


def random_layer(net, rng, x, shape, layout):
    """One layer on an image, and any others that it needs."""
    channels, axis = (shape[1], 1) if layout == ann.DataLayout.NCHW else (shape[3], 3)

    def constant(*sizes, low=-1):
        return tensor(rng.uniform(low, 1, sizes).astype(np.float32))

    def window(most):
        fields = {f"m_Pad{side}": int(rng.integers(most + 1)) for side in ("Left", "Right", "Top", "Bottom")}
        return fields | {
            "m_StrideX": int(rng.integers(1, 3)),
            "m_StrideY": int(rng.integers(1, 3)),
            "m_DataLayout": layout,
        }

    def filters(outputs, inputs):
        return constant(outputs, inputs, 2, 1) if axis == 1 else constant(outputs, 2, 1, inputs)

    tall = window(1) | {"m_PadTop": 1, "m_PadLeft": 0, "m_PadRight": 0}
    match rng.integers(11):
        case 0:
            descriptor = ann.Convolution2dDescriptor(m_BiasEnabled=True, **tall)
            return net.add("Convolution2d", [x], descriptor, filters(3, channels), constant(3))
        case 1:
            weights = net.add("Constant", [], constant(1, 2, 1, 2 * channels))
            return net.add("DepthwiseConvolution2d", [x, weights], ann.DepthwiseConvolution2dDescriptor(**tall))
        case 2:
            descriptor = ann.TransposeConvolution2dDescriptor(**tall | {"m_PadBottom": 0})
            return net.add("TransposeConvolution2d", [x], descriptor, filters(2, channels))
        case 3:
            kinds = {"m_PaddingMethod": rng.integers(2), "m_OutputShapeRounding": rng.integers(2)}
            fields = window(1) | kinds | {"m_PadTop": 1, "m_PadLeft": 1, "m_PoolWidth": 2, "m_PoolHeight": 2}
            return net.add("Pooling2d", [x], ann.Pooling2dDescriptor(rng.integers(3), **fields))
        case 4:
            function = rng.choice([each for each in ann.ActivationFunction if each.name not in ("Sqrt", "Square")])
            return net.add("Activation", [x], ann.ActivationDescriptor(function, rng.uniform(0.5, 2), -0.5))
        case 5:
            statistics = constant(channels), constant(channels, low=0.5), constant(channels), constant(channels)
            return net.add(
                "BatchNormalization", [x], ann.BatchNormalizationDescriptor(m_DataLayout=layout), *statistics
            )
        case 6:
            other = net.add("Constant", [], constant(*[rng.choice([1, size]) for size in shape[rng.integers(4) :]]))
            operation = ann.BinaryOperation[rng.choice(["Add", "Sub", "Mul", "Maximum", "Minimum"])]
            return net.add("ElementwiseBinary", [x, other], ann.ElementwiseBinaryDescriptor(operation))
        case 7:
            other = net.add("Softmax", [x], ann.SoftmaxDescriptor(0.5, int(rng.integers(-3, 4))))
            return net.add("Concat", [x, other], ann.CreateDescriptorForConcatenation([shape] * 2, axis))
        case 8:
            return net.add("Transpose", [x], ann.TransposeDescriptor([0, *(1 + rng.permutation(3)).tolist()]))
        case 9:
            return net.add(
                "Resize", [x], ann.ResizeDescriptor(*rng.integers(2, 7, 2).tolist(), rng.integers(2), layout)
            )
    return net.add("Mean", [x], ann.MeanDescriptor([int(rng.integers(-3, 4))], True))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from([ann.DataLayout.NCHW, ann.DataLayout.NHWC]))
def test_a_random_network_keeps_its_answers(seed, length, layout):
    rng, net = np.random.default_rng(seed), Builder()
    shape = tuple(rng.integers(1, 6, 4).tolist())
    arrays, x = [rng.uniform(-1, 1, shape).astype(np.float32)], net.input("x", shape)
    for index in range(length):
        x = random_layer(net, rng, x, shape, layout)
        inputs = [
            shape if slot.source.owner.type != "Constant" else slot.GetTensorInfo().GetShape()
            for slot in x.owner.input_slots
        ]
        shape = tuple(x.owner.InferOutputShapes(inputs)[0])
        if index == length - 1 or rng.random() < 0.3:
            network = net.output(f"y{index}", x)
    as_armnn, as_tflite = read(serialized(network).content), export(network)
    parsed = ann.ITfLiteParser().CreateNetworkFromBinary(export(as_armnn))
    routes = [
        results(as_armnn, arrays),
        in_litert(as_tflite, arrays),
        results(read(serialized(parsed).content), arrays),
    ]
    for found in routes:
        for got, want in zip(found, results(network, arrays), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-4 * np.abs(want).max() + 1e-6, strict=True)
