"""Matrix products."""

import numpy as np

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, fitted, layer_case, real, sample
from armpy.conformance.weights import WEIGHTED_TYPES, weighted_call
from armpy.layers.descriptor import DataLayout
from armpy.layers.matmul import BatchMatMulDescriptor, FullyConnectedDescriptor
from armpy.value import Array

_BOTH = (False, True)


@layer_case(type=WEIGHTED_TYPES, transposed=_BOTH, bias=_BOTH, given_as=["arguments"])
@layer_case(type=("float32", "uint8"), transposed=_BOTH, bias=[True], given_as=("constants", "inputs"))
def fully_connected(rng: Rng, type: str, transposed: bool, bias: bool, given_as: str) -> Call:
    descriptor = FullyConnectedDescriptor(bias, transposed, m_ConstantWeights=given_as != "inputs")

    def oracle(x: Array, weights: Array, offsets: Array) -> Array:
        return np.einsum("ni,oi->no" if transposed else "ni,io->no", x.reshape(3, 20), weights) + offsets

    shapes, axis = ((3, 2, 2, 5), (7, 20) if transposed else (20, 7)), int(not transposed)
    return weighted_call(rng, "AddFullyConnectedLayer", descriptor, type, shapes, axis, oracle, given_as)


@layer_case(type=ARMNN_TYPES, layout=["NCHW", "NHWC"], transpose_x=_BOTH, transpose_y=_BOTH)
@layer_case(type=["float32"], layout=["NCDHW", "NDHWC"], transpose_x=_BOTH, transpose_y=[True])
def batch_matmul(rng: Rng, type: str, layout: str, transpose_x: bool, transpose_y: bool) -> Call:
    """The batch axis of Y broadcasts."""
    x_axes, y_axes, z_axes = (
        layout.replace("HW", matrix) for matrix in ("ki" if transpose_x else "ik", "jk" if transpose_y else "kj", "ij")
    )
    sizes = {"N": 2, "C": 3, "D": 2, "i": 4, "j": 5, "k": 6}
    x = sample(rng, tuple(sizes[axis] for axis in x_axes), type)
    y = sample(rng, (1, *(sizes[axis] for axis in y_axes[1:])), type)
    z = fitted(np.einsum(f"{x_axes},{y_axes[1:]}->{z_axes}", real(x), real(y)[0]), type)
    descriptor = BatchMatMulDescriptor(transpose_x, transpose_y, False, False, DataLayout[layout], DataLayout[layout])
    return Call("AddBatchMatMulLayer", descriptor, inputs=[x, y], expected=[z])


@layer_case(type=("float32", "int8"), adjoint=("X", "Y", "XY"), size=(1, 2, 4))
def adjoint_is_the_determinant_times_the_inverse(rng: Rng, type: str, adjoint: str, size: int) -> Call:
    x, y = (fitted(rng.uniform(-2, 2, (2, size, size)), type) for _ in "xy")  # a pattern would be singular
    left, right = (
        np.linalg.det(matrices)[:, None, None] * np.linalg.inv(matrices) if name in adjoint else matrices
        for name, matrices in (("X", real(x)), ("Y", real(y)))
    )
    descriptor = BatchMatMulDescriptor(m_AdjointX="X" in adjoint, m_AdjointY="Y" in adjoint)
    return Call("AddBatchMatMulLayer", descriptor, inputs=[x, y], expected=[fitted(left @ right, type)])


@layer_case()
def adjoint_of_a_singular_matrix(rng: Rng) -> Call:
    inputs, expected = [fitted([[1, 2], [3, 6]]), fitted(np.eye(2))], fitted([[6, -2], [-3, 1]])
    return Call("AddBatchMatMulLayer", BatchMatMulDescriptor(m_AdjointX=True), inputs=inputs, expected=[expected])
