"""Constants that are stored without their zeros."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.tensors import Tensor
from armpy.value import Shape


def _sparse(m: ModelBuilder, shape: Shape, type: str = "float32") -> Tensor:
    tensor = m.constant(m.random(shape, type) * (m.rng.random(shape) < 0.3))
    tensor.is_sparse = True
    return tensor


@case(type=["float32", "float16", "int8"], rank=[2, 4], tolerance="exact")
def densify(m: ModelBuilder, type: str, rank: int) -> None:
    m.op("DENSIFY", [_sparse(m, m.shape(rank, 3, 5), type)])


@case(kernels="builtin")
def fully_connected_with_sparse_weights(m: ModelBuilder) -> None:
    m.op("FULLY_CONNECTED", [m.input((2, 12)), _sparse(m, (5, 12)), m.constant((5,))], op_version=8)
