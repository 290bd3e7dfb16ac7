"""The operators of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest

from armpy.errors import ArmnnException

from .graphs import noise, onnx, ort, peer_of
from .nodes import check_node, node_model

ROWS = [noise(n, 4).round(1) for n in (1, 37, 6)]
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def check(kind, inputs, outputs=1, **options):
    return check_node(f"ai.onnx.ml.{kind}", inputs, outputs, opset=3, **options)


def numbers(*shape, seed=1):
    return noise(*shape, seed=seed).ravel().tolist()


def forest(prefix, targets, trees=11):
    """Full trees of depth 3. Thresholds are among the values that features take, and one in three is 0."""
    rng, nodes = np.random.default_rng(0), np.tile(np.arange(15), trees)
    leaves = [(tree, node, target) for tree in range(trees) for node in range(7, 15) for target in targets]
    return {
        "nodes_treeids": np.repeat(range(trees), 15).tolist(),
        "nodes_nodeids": nodes.tolist(),
        "nodes_modes": [MODES[rng.integers(6)] if node < 7 else "LEAF" for node in nodes],
        "nodes_featureids": rng.integers(0, 4, len(nodes)).tolist(),
        "nodes_values": (noise(len(nodes)).round(1) * (nodes % 3 > 0)).tolist(),
        "nodes_truenodeids": np.where(nodes < 7, 2 * nodes + 1, 0).tolist(),
        "nodes_falsenodeids": np.where(nodes < 7, 2 * nodes + 2, 0).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(nodes)).tolist(),
        **dict(
            zip((f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids")), zip(*leaves, strict=True), strict=True)
        ),
        f"{prefix}_weights": numbers(len(leaves)),
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_take_every_kind_of_branch(aggregate, dtype):
    rows = [np.where(x > 1.2, np.nan, x).astype(dtype) for x in ROWS]
    options = {"n_targets": 2, "base_values": [1.0, 2.0], "aggregate_function": aggregate}
    check("TreeEnsembleRegressor", [rows], native=dtype == np.float32, **options, **forest("target", (0, 1)))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_trees_classify(transform):
    options = {"post_transform": transform, "classlabels_int64s": [5, 7, 9], "base_values": [0.5, 0.0, -1.0]}
    check("TreeEnsembleClassifier", [ROWS], 2, **options, **forest("class", (0, 1, 2)))


@pytest.mark.parametrize(("transform", "is_positive"), [("NONE", True), ("NONE", False), ("LOGISTIC", False)])
def test_trees_with_one_score_tell_two_classes_apart(transform, is_positive):
    trees = forest("class", [0])
    if is_positive:
        trees["class_weights"] = (np.abs(trees["class_weights"]) / 18).tolist()
    check("TreeEnsembleClassifier", [ROWS], 2, post_transform=transform, classlabels_int64s=[0, 1], **trees)


@pytest.mark.parametrize(
    ("name", "number", "problem"),
    [("nodes_truenodeids", 0, "never ends"), ("nodes_featureids", 4, "feature"), ("target_ids", 3, "target")],
)
def test_a_damaged_tree_is_refused(name, number, problem):
    trees = forest("target", [0])
    trees[name] = [number, *trees[name][1:]]
    model, feeds = node_model("ai.onnx.ml.TreeEnsembleRegressor", [ROWS], opset=3, n_targets=1, **trees)
    with pytest.raises(ArmnnException, match=problem):
        ort.InferenceSession(model.SerializeToString()).run(None, feeds[0])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models_agree(transform):
    options = {"coefficients": numbers(3, 4), "intercepts": numbers(3), "post_transform": transform}
    check("LinearRegressor", [ROWS], targets=3, **options)
    check("LinearClassifier", [ROWS], 2, classlabels_ints=[4, 2, 8], **options)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines_agree(kernel):
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 2.0], "support_vectors": numbers(6, 4)}
    check("SVMRegressor", [ROWS], n_supports=6, coefficients=numbers(6), rho=[0.2], **options)
    options |= {
        "vectors_per_class": [1, 3, 2],
        "classlabels_ints": [4, 2, 8],
        "coefficients": numbers(2, 6),
        "rho": numbers(3),
    }
    check("SVMClassifier", [ROWS], 2, **options)
    check(
        "SVMClassifier",
        [ROWS],
        2,
        native=False,
        tolerance=1e-3,
        prob_a=[-1.0, -2.0, -0.5],
        prob_b=numbers(3),
        **options,
    )


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances_agree(metric):
    check_node("com.microsoft.CDist", [ROWS, noise(9, 4, seed=1)], opset=1, metric=metric)


def test_features_are_prepared():
    check("Scaler", [ROWS], offset=numbers(4), scale=numbers(4, seed=2))
    check("Imputer", [ROWS], imputed_value_floats=numbers(4), replaced_value_float=0.0)
    check("FeatureVectorizer", [ROWS, ROWS], inputdimensions=[3, 6])
    check("OneHotEncoder", [[(2 * x).astype(int) for x in ROWS]], cats_int64s=[0, 2, -1])
    for norm in ("MAX", "L1", "L2"):
        check("Normalizer", [ROWS], norm=norm)


def both(model, feed):
    return [session.run(None, feed) for session in (ort.InferenceSession(model.SerializeToString()), peer_of(model))]


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [3, 1, 4, 5]}, {"classlabels_strings": list("aébc")}])
def test_zip_map_gives_a_dict_for_each_row(labels):
    model, feeds = node_model("ai.onnx.ml.ZipMap", [ROWS], opset=3, **labels)
    own, peer = both(model, feeds[2])
    assert own == peer


@pytest.mark.parametrize(
    ("node", "key", "given"),
    [
        ('DictVectorizer<string_vocabulary = ["a", "b", "c"]>', "string", {"c": 2.0, "a": -1.0, "z": 3.0}),
        ("CastMap", "int64", {3: 2.0, 1: -1.0}),
        ('CastMap<map_form = "SPARSE", max_map = 5, cast_to = "TO_INT64">', "int64", {3: 2.0, 1: -1.0}),
    ],
)
def test_a_map_becomes_a_row(node, key, given):
    header = '<ir_version: 10, opset_import: ["ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} g (map({key}, float) x) => (y) {{ y = ai.onnx.ml.{node}(x) }}")
    np.testing.assert_array_equal(*both(model, {"x": given}), strict=True)


@pytest.mark.parametrize("keys", [["", "né", "a key of several words", "b"], [0, -5, 1 << 62, 7]])
def test_keys_are_found_natively(keys):
    is_text = isinstance(keys[0], str)
    known = np.array([*keys, "a key of several wordz" if is_text else 8], object if is_text else np.int64)
    queries = [np.resize(known[::-1], count) for count in (1, 7, 3000)]
    check("LabelEncoder", [queries], values_int64s=[3, 1, 4, 1], **{"keys_strings" if is_text else "keys_int64s": keys})
