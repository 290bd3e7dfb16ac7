"""The fusions that ONNX Runtime's optimizer writes, but for attention. Each is written out, and fuses again."""

import numpy as np

from armpy.layers.activation import ActivationFunction as F
from armpy.layers.base import require
from armpy.onnx.node import Node
from armpy.onnx.operators.convolution import conv
from armpy.onnx.operators.matmul import gemm, product
from armpy.onnx.operators.normalization import affine, standardized
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor
from armpy.onnx.windows import WINDOW_ATTRIBUTES

_EPSILON = 1e-12


def _activated(node: Node, x: Tensor, parameters: list[float]) -> Tensor:
    name = node.choice(
        "activation", "", "Relu", "Sigmoid", "Tanh", "LeakyRelu", "Elu", "Clip", "HardSigmoid", "HardSwish"
    )
    match name, *parameters:
        case "Clip", low, high:
            return x.clip(low, high)
        case "HardSigmoid", alpha, beta:
            return x.activated(F.Linear, alpha, beta).clip(0, 1)
        case "LeakyRelu" | "Elu", alpha, *_:
            return x.activated(F.Elu if name == "Elu" else F.LeakyReLu, alpha)
        case "Tanh", *_:
            return x.tanh()
        case "Relu" | "Sigmoid" | "HardSwish", *_:
            return x.activated(F.ReLu if name == "Relu" else F[name])
    require(not name, f"{name} does not take the parameters {parameters}")
    return x


@operator("com.microsoft.FusedConv", attributes=f"{WINDOW_ATTRIBUTES} group activation activation_params")
def fused_conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None, z: Tensor | None = None) -> Tensor:
    result = conv(node, x, weights, bias)
    return _activated(node, result + z if z else result, node.get("activation_params", []))


@operator("com.microsoft.FusedGemm", attributes="alpha beta transA transB activation activation_alpha activation_beta")
def fused_gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    parameters = [node[name] for name in ("activation_alpha", "activation_beta") if name in node.op.options]
    return _activated(node, gemm(node, a, b, c), parameters)


@operator(
    "com.microsoft.FusedMatMul",
    "com.microsoft.TransposeMatMul",
    attributes="alpha transA transB transBatchA transBatchB",
)
def fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    """With transBatch, the first axis holds the rows."""

    def operand(x: Tensor, name: str) -> Tensor:
        x = x.moveaxis(0, -2) if node.get(f"transBatch{name}") else x
        return x.moveaxis(-2, -1) if node.get(f"trans{name}") and x.rank > 1 else x

    result, alpha = product(operand(a, "A"), operand(b, "B")), node.get("alpha", 1.0)
    return result if alpha == 1 else result * alpha


@operator("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu", attributes="")
def gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return (x + bias if bias else x).activated(F.GeluTanh if node.op.code.endswith("FastGelu") else F.Gelu)


@operator("com.microsoft.QuickGelu", attributes="alpha")
def quick_gelu(node: Node, x: Tensor) -> Tensor:
    alpha = node.get("alpha", 1.702)
    return x * (x if alpha == 1 else x * alpha).sigmoid()


def _skip_norm(node: Node, total: Tensor, gamma: Tensor, beta: Tensor | None, centers: bool) -> list[Tensor]:
    result, mean, factor = standardized(total, [-1], node.get("epsilon", _EPSILON), centers)
    return [affine(result, gamma, beta), mean, factor, total]


@operator("com.microsoft.SkipLayerNormalization", gives=(0, np.float32, np.float32, 0), attributes="epsilon")
def skip_layer_normalization(
    node: Node, x: Tensor, skip: Tensor, gamma: Tensor, beta: Tensor | None = None, bias: Tensor | None = None
) -> list[Tensor]:
    return _skip_norm(node, (x + bias if bias else x) + skip, gamma, beta, centers=True)


@operator("com.microsoft.SkipSimplifiedLayerNormalization", gives=(0, np.float32, np.float32, 0), attributes="epsilon")
def skip_rms_normalization(
    node: Node, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None
) -> list[Tensor]:
    return _skip_norm(node, (x + bias if bias else x) + skip, gamma, None, centers=False)


@operator("com.microsoft.EmbedLayerNormalization", gives=(2, np.int32, 2), attributes="epsilon mask_index_type")
def embed_layer_normalization(
    node: Node,
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
) -> list[Tensor]:
    """Its second output counts each batch's tokens."""
    total = word_table.take(words) + position_table.take(positions or node.arange(words.shape[1]))
    total = total + segment_table.take(segments) if segments and segment_table else total
    lengths = mask.equal(1).cast(np.int32).sum(1) if mask else node.full(words.shape[:1], 0, np.int32)
    return [_skip_norm(node, total, gamma, beta, centers=True)[0], lengths, total]
