"""Ensembles of decision trees. Every kind of branch becomes the one test that the DecisionTrees layer has."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.gather import GatherDescriptor, WeightedGather
from armpy.layers.trees import DecisionTrees
from armpy.limits import MAX_TENSOR_BYTES
from armpy.onnx.datatypes import FLOAT32, DType
from armpy.onnx.node import Node
from armpy.onnx.operators.estimators import TRANSFORMS, best_labels, finished, labels_of, transformed
from armpy.onnx.operators.features import as_rows, label_type
from armpy.onnx.registry import input_type, operator
from armpy.onnx.tensor import Tensor, concat
from armpy.value import Array

_MODES = "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER = range(7)
_AGGREGATES = "AVERAGE", "SUM", "MIN", "MAX"


class _Branches(NamedTuple):
    """As the model has them. A child is the position of a branch, or ~n for leaf n."""

    modes: Array
    features: Array
    splits: Array
    if_true: Array
    if_false: Array
    missing_is_true: Array


class _Forest(NamedTuple):
    roots: Array
    nodes: Array
    thresholds: Array
    leaves: Array
    """A row for each leaf, and a column for each target. It is NaN where a leaf says nothing of a target."""


def _at_most(limits: Array, dtype: DType, strictly: Any = False) -> Array:
    """The highest numbers of this type up to the limits, or below them. None is subnormal: kernels take those for 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        near = limits.astype(dtype)
        below = np.where((near > limits) | ((near == limits) & strictly), np.nextafter(near, dtype.type(-np.inf)), near)
    return np.where(below < 0, np.minimum(below, -np.finfo(dtype).tiny), below)


def _as_nodes(branches: _Branches, members: Iterator[Sequence[float]], dtype: DType) -> tuple[Array, Array]:
    """A test for equality is two more nodes for each value: up to it, and then not below it."""
    modes, features, splits, yes, no, missing_is_true = branches
    require(len({*map(len, branches)}) == 1 and np.isin(modes, range(7)).all(), "the nodes' attributes do not fit")
    is_reversed, if_nan = np.isin(modes, (_GTE, _GT, _NEQ)), np.where(missing_is_true | (modes == _NEQ), yes, no)
    yes, no = np.where(is_reversed, no, yes), np.where(is_reversed, yes, no)
    nodes, limits = np.stack([features, yes, no, if_nan], 1).tolist(), splits.tolist()
    is_strict = np.isin(modes, (_LT, _GTE)).tolist()
    for number in np.flatnonzero(modes >= _EQ).tolist():
        values = sorted(next(members, ())) if modes[number] == _MEMBER else [limits[number]]
        feature, equal, following, missing = nodes[number]
        unequal = following
        for value in values[::-1]:
            nodes += [[feature, unequal, equal, missing], [feature, len(nodes), following, missing]]
            limits += [value, value]
            is_strict += [True, False]
            following = len(nodes) - 1
        nodes[number] = [feature, following, following, missing]
    table = np.array(nodes or [[0, -1, -1, -1]], np.int64).clip(-1 << 31, (1 << 31) - 1).astype(np.int32)
    return table, _at_most(np.array(limits or [0.0]), dtype, np.array(is_strict or [False]))


def _leaf_table(count: int, width: int, leaves: Any, targets: Any, weights: Array, dtype: DType) -> Array:
    require(width > 0 and count * width * 8 <= MAX_TENSOR_BYTES, "it has no targets, or too many")
    require(min(targets, default=0) >= 0 and max(targets, default=0) < width, "a leaf names a target that is not there")
    table, places = np.full((count, width), np.nan, dtype), (np.array(leaves, np.intp), np.array(targets, np.intp))
    table[places] = 0
    np.add.at(table, places, weights)
    return table


def _numbers(options: Mapping[str, Any], name: str) -> Array:
    return np.array(options.get(f"{name}_as_tensor", options.get(name, ())), np.float64).ravel()


def _flags(options: Mapping[str, Any], count: int) -> Array:
    return np.array(options.get("nodes_missing_value_tracks_true") or [0] * count, bool)


def _real_type(op: OperatorView) -> DType:
    return np.dtype(np.float64) if input_type(op, 0) == np.float64 else FLOAT32


def _listed_forest(op: OperatorView, prefix: str, width: int) -> _Forest:
    """The older operators list leaves among the nodes, and name each by its tree and its number there."""
    options, trees = op.options, op.options["nodes_treeids"]
    modes = np.array([-1 if mode == "LEAF" else _MODES.index(mode) for mode in options["nodes_modes"]])
    is_branch = modes >= 0
    numbers = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch, dtype=np.intp)).tolist()
    known = dict(zip(zip(trees, options["nodes_nodeids"], strict=True), numbers, strict=True))
    yes, no = (
        np.array([known[key] for key in itertools.compress(zip(trees, options[name], strict=True), is_branch)], int)
        for name in ("nodes_truenodeids", "nodes_falsenodeids")
    )
    columns = modes, np.array(options["nodes_featureids"]), _numbers(options, "nodes_values")
    modes, features, splits = (column[is_branch] for column in columns)
    branches = _Branches(modes, features, splits, yes, no, _flags(options, len(trees))[is_branch])
    roots = list(dict(zip(trees[::-1], numbers[::-1], strict=True)).values())[::-1]
    weighted = [~known[key] for key in zip(options[f"{prefix}_treeids"], options[f"{prefix}_nodeids"], strict=True)]
    require(min(weighted, default=0) >= 0, "a node that is no leaf has a weight")
    weights, dtype = _numbers(options, f"{prefix}_weights"), _real_type(op)
    leaves = _leaf_table(int((~is_branch).sum()), width, weighted, options[f"{prefix}_ids"], weights, dtype)
    return _Forest(np.array(roots, np.int32), *_as_nodes(branches, iter(()), dtype), leaves)


def _scores(node: Node, x: Tensor, forest: _Forest, aggregate: str = "SUM") -> Tensor:
    require(min(forest.nodes[:, 1:].min(), forest.roots.min()) >= -len(forest.leaves), "a leaf is not there")
    reached = as_rows(x).cast(forest.thresholds.dtype).through(DecisionTrees, None, *map(node.constant, forest[:3]))
    if aggregate in ("SUM", "AVERAGE"):
        leaves = node.constant(np.where(np.isnan(forest.leaves), 0, forest.leaves))
        sums = leaves.through(WeightedGather, GatherDescriptor(), reached)
        return sums if aggregate == "SUM" else sums / len(forest.roots)
    nothing = np.inf if aggregate == "MIN" else -np.inf
    taken = node.constant(np.where(np.isnan(forest.leaves), nothing, forest.leaves)).take(reached)
    extreme = taken.min(1) if aggregate == "MIN" else taken.max(1)
    return extreme.equal(nothing).where(0, extreme)


def _with_base(node: Node, scores: Tensor) -> Tensor:
    base = _numbers(node.op.options, "base_values")
    return scores + base[-scores.shape[1] :] if base.size else scores


@operator("ai.onnx.ml.TreeEnsembleRegressor", gives=FLOAT32)
def regressor(node: Node, x: Tensor) -> Tensor:
    forest = node.once(lambda: _listed_forest(node.op, "target", node.get("n_targets", 1)))
    aggregate = node.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")
    return finished(node, _with_base(node, _scores(node, x, forest, aggregate)))


@operator("ai.onnx.ml.TreeEnsembleClassifier", gives=(label_type, FLOAT32))
def classifier(node: Node, x: Tensor) -> list[Tensor]:
    """Where the leaves name only one of two classes, they score the second: as its probability, or as a margin."""
    classes = len(labels_of(node))
    forest = node.once(lambda: _listed_forest(node.op, "class", classes))
    if classes == 2 and len(named := set(node["class_ids"])) == 1:
        second = _with_base(node, _scores(node, x, forest._replace(leaves=forest.leaves[:, list(named)])))
        is_probability = np.nanmin(forest.leaves) >= 0 and node.get("post_transform", "NONE") == "NONE"
        scores = concat([1 - second if is_probability else -second, second], 1)
    else:
        scores = _with_base(node, _scores(node, x, forest))
    return [best_labels(node, scores), finished(node, scores)]


def _linked_forest(op: OperatorView) -> _Forest:
    options, dtype = op.options, _real_type(op)
    yes, no = (
        np.where(
            options[f"nodes_{side}leafs"], ~np.array(options[f"nodes_{side}nodeids"]), options[f"nodes_{side}nodeids"]
        )
        for side in ("true", "false")
    )
    columns = options["nodes_modes"].ravel(), np.array(options["nodes_featureids"]), _numbers(options, "nodes_splits")
    runs = itertools.groupby(_numbers(options, "membership_values").tolist(), math.isnan)
    members = (list(run) for is_gap, run in runs if not is_gap)
    nodes = _as_nodes(_Branches(*columns, yes, no, _flags(options, len(yes))), members, dtype)
    weights, targets = _numbers(options, "leaf_weights"), options["leaf_targetids"]
    leaves = _leaf_table(len(weights), options.get("n_targets", 1), range(len(weights)), targets, weights, dtype)
    return _Forest(np.array(options["tree_roots"], np.int32), *nodes, leaves)


@operator("ai.onnx.ml.TreeEnsemble")
def ensemble(node: Node, x: Tensor) -> Tensor:
    forest = node.once(lambda: _linked_forest(node.op))
    scores = _scores(node, x, forest, _AGGREGATES[node.choice("aggregate_function", 1, 0, 2, 3)])
    return transformed(scores, TRANSFORMS[node.choice("post_transform", *range(5))])
