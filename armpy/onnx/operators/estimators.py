"""The linear models and support vector machines of ai.onnx.ml, and what all its estimators do with their scores."""

import itertools
from typing import Any

import numpy as np

from armpy.layers.base import require
from armpy.layers.coupling import PairwiseCoupling
from armpy.layers.reduction import ArgMinMax, ArgMinMaxDescriptor, ArgMinMaxFunction
from armpy.layers.softmax import Softmax, SoftmaxDescriptor
from armpy.onnx.datatypes import FLOAT32
from armpy.onnx.node import Node
from armpy.onnx.operators.features import as_rows, class_labels, label_type
from armpy.onnx.operators.matmul import product
from armpy.onnx.operators.strings import as_stored
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor, concat

TRANSFORMS = "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"
_WINITZKI = 0.147  # the constant of his approximation to the inverse of erf, which is ONNX Runtime's probit


def transformed(scores: Tensor, transform: str) -> Tensor:
    if transform == "LOGISTIC":
        return scores.sigmoid()
    if transform == "PROBIT":
        centered = 2 * scores - 1
        log = ((1 - centered) * (1 + centered)).log()
        half = 2 / (np.pi * _WINITZKI) + log / 2
        return centered.sign() * (2 * ((half.square() - log / _WINITZKI).sqrt() - half)).sqrt()
    if transform == "SOFTMAX_ZERO":
        scores = (abs(scores) > 1e-7).where(scores, -np.inf)
    return scores if transform == "NONE" else scores.through(Softmax, SoftmaxDescriptor())


def finished(node: Node, scores: Tensor) -> Tensor:
    return transformed(scores, node.choice("post_transform", *TRANSFORMS))


def labels_of(node: Node) -> list[Any]:
    return as_stored(class_labels(node.op.options))


def best_labels(node: Node, scores: Tensor) -> Tensor:
    best = scores.through(ArgMinMax, ArgMinMaxDescriptor(ArgMinMaxFunction.Max))
    return node.constant(labels_of(node), node.output_type()).take(best)


def _matrix(x: Tensor, numbers: list[float]) -> Tensor:
    """With a row as long as those of x."""
    require(x.shape[1] > 0 and len(numbers) % x.shape[1] == 0, f"the model was not made for {x.shape[1]} features")
    return x.like(np.reshape(numbers, (-1, int(x.shape[1]))))


def _linear(node: Node, x: Tensor, intercepts: str, count: int | None = None) -> Tensor:
    rows, bias = as_rows(x).cast(FLOAT32), node.get(intercepts)
    weights = _matrix(rows, node["coefficients"])
    require(
        weights.shape[0] == (count or len(bias or ()) or weights.shape[0]), "the coefficients do not fit the features"
    )
    return product(rows, weights, rows.like(bias) if bias else None, True)


@operator("ai.onnx.ml.LinearRegressor", gives=FLOAT32)
def linear_regressor(node: Node, x: Tensor) -> Tensor:
    return finished(node, _linear(node, x, "intercepts", node.get("targets", 1)))


@operator("ai.onnx.ml.LinearClassifier", gives=(label_type, FLOAT32))
def linear_classifier(node: Node, x: Tensor) -> list[Tensor]:
    """One score for two classes is that of the second."""
    scores = _linear(node, x, "intercepts")
    if scores.shape[1] > 1:
        return [best_labels(node, scores), finished(node, scores)]
    signed = concat([-scores, scores], 1)
    is_plain = node.choice("post_transform", *TRANSFORMS) == "NONE"
    return [best_labels(node, signed), concat([1 - scores, scores], 1) if is_plain else finished(node, signed)]


def _squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """About the mean of the others, so that a product gives them with little cancelling."""
    center = others.mean(0)
    rows, others = rows - center, others - center
    return (rows.square().sum(1, True) + product(rows, others * -2, others.square().sum(1), True)).maximum(0)


@operator("com.microsoft.CDist", attributes="metric")
def distances(node: Node, x: Tensor, y: Tensor) -> Tensor:
    require(x.rank == y.rank == 2, "it takes two matrices")
    squares = _squared_distances(x, y)
    return squares if node.choice("metric", "sqeuclidean", "euclidean") == "sqeuclidean" else squares.sqrt()


def _kernel_values(node: Node, x: Tensor) -> Tensor:
    """Of each row with each support vector."""
    rows = as_rows(x).cast(FLOAT32)
    vectors, (gamma, offset, degree) = _matrix(rows, node["support_vectors"]), node.get("kernel_params") or (0, 0, 0)
    kernel = node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID")
    if kernel == "RBF":
        return (_squared_distances(rows, vectors) * -gamma).exp()
    dots = product(rows, vectors, None, True)
    if kernel == "LINEAR":
        return dots
    return (dots * gamma + offset) ** degree if kernel == "POLY" else (dots * gamma + offset).tanh()


@operator("ai.onnx.ml.SVMRegressor", gives=FLOAT32)
def svm_regressor(node: Node, x: Tensor) -> Tensor:
    scores = _linear(node, _kernel_values(node, x) if node.get("n_supports") else x, "rho", 1)
    return (scores > 0).where(scores.like(1), -1) if node.get("one_class") else finished(node, scores)


@operator("ai.onnx.ml.SVMClassifier", gives=(label_type, FLOAT32))
def svm_classifier(node: Node, x: Tensor) -> list[Tensor]:
    """Each pair of classes has a decision, as in libsvm, and each decision is a vote."""
    if not sum(counts := node.get("vectors_per_class", ())):
        scores = _linear(node, x, "", len(labels_of(node))) + node["rho"][0]
        return [best_labels(node, scores), finished(node, scores)]
    values, classes = _kernel_values(node, x), len(counts)
    require(classes * (classes - 1) == 2 * len(node["rho"]) and sum(counts) == values.shape[1], "the counts do not fit")
    duals, ends = np.reshape(node["coefficients"], (classes - 1, sum(counts))), np.cumsum([0, *counts])
    pairs = list(itertools.combinations(range(classes), 2))
    weights, sides = np.zeros((len(pairs), sum(counts))), np.zeros((2, len(pairs), classes))
    for number, (i, j) in enumerate(pairs):
        weights[number, ends[i] : ends[i + 1]] = duals[j - 1, ends[i] : ends[i + 1]]
        weights[number, ends[j] : ends[j + 1]] = duals[i, ends[j] : ends[j + 1]]
        sides[0, number, i] = sides[1, number, j] = 1
    decisions = product(values, values.like(weights), values.like(node["rho"]), True)
    votes = product((decisions > 0).cast(FLOAT32), values.like(sides[0] - sides[1]), values.like(sides[1].sum(0)))
    if node.get("prob_a"):
        chances = (-(decisions * node["prob_a"] + node["prob_b"])).sigmoid().clip(1e-7, 1 - 1e-7)
        scores = chances.through(PairwiseCoupling, None)
    else:
        scores = concat([-decisions, decisions], 1) if classes == 2 else decisions
    return [best_labels(node, votes), finished(node, scores)]
