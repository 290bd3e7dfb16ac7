"""Operators that read, write or find positions which depend on the data."""

from typing import Any

import numpy as np

from armpy.conformance.operators.stablehlo import combining_body
from operator_models.recipes import Sample, recipe


@recipe("GATHER GATHER_ND")
def gather(s: Sample) -> None:
    table = s.model.input((s.rows,), "string") if s.type == "string" else s.input(s.matrix)
    s.op([table, s.indices((s.rows,) if s.code == "GATHER" else (s.rows, 1), s.rows)])


@recipe("STABLEHLO_GATHER")
def gather_slices(s: Sample) -> None:
    inputs = [s.input(s.matrix), s.indices((s.rows, 1), s.rows)]
    axes: dict[str, Any] = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
    s.op(inputs, s.model.tensor(s.type, s.matrix), index_vector_dim=1, slice_sizes=[1, s.channels], **axes)


@recipe("EMBEDDING_LOOKUP")
def embedding(s: Sample) -> None:
    table = s.model.constant(s.matrix, s.type, **({"zero_point": 0} if s.type.startswith("q") else {}))
    s.op([s.indices((s.rows,), s.rows), table], "float32" if table.quantization else table)


@recipe("EMBEDDING_LOOKUP_SPARSE")
def sparse_embedding(s: Sample) -> None:
    dense = (s.side, s.side)
    ids, coordinates = s.indices((s.rows,), s.rows), s.model.input(np.argwhere(np.ones(dense)).astype(np.int32))
    s.op([ids, coordinates, dense, s.model.input(ids.shape), s.model.constant(s.matrix)], "float32", combiner="SUM")


@recipe("HASHTABLE_LOOKUP")
def hashtable_lookup(s: Sample) -> None:
    values = s.model.constant((s.rows,) if s.type == "string" else s.matrix, s.type)
    s.op([s.indices((s.rows,), 2 * s.rows), np.arange(0, 2 * s.rows, 2, dtype=np.int32), values], [values, "uint8"])


def _distinct_rows(s: Sample) -> Any:
    return s.model.input(s.model.rng.permutation(s.rows).astype(np.int32)[: s.rows // 2, None])


@recipe("SCATTER_ND")
def scatter(s: Sample) -> None:
    rows, updates = _distinct_rows(s), s.input((s.rows // 2, s.channels))
    s.op([rows, updates, s.matrix], updates)


@recipe("STABLEHLO_SCATTER")
def scatter_slices(s: Sample) -> None:
    inputs = [s.input(s.matrix), _distinct_rows(s), s.input((s.rows // 2, s.channels))]
    axes: dict[str, Any] = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    s.op(
        inputs,
        index_vector_dim=1,
        update_computation_subgraph_index=combining_body(s.model, "STABLEHLO_ADD", s.type),
        **axes,
    )


@recipe("SPARSE_TO_DENSE")
def sparse_to_dense(s: Sample) -> None:
    places = s.model.input(s.model.rng.integers(s.matrix, size=(s.rows, 2), dtype=np.int32))
    s.op([places, s.matrix, s.input((s.rows,)), s.model.constant((), s.type)], s.type)


@recipe("DYNAMIC_UPDATE_SLICE")
def update_slice(s: Sample) -> None:
    x = s.input()
    s.op([x, s.model.input((1, 1, s.side, s.channels), x), s.model.input([0, 2, 0, 0])])


@recipe("ONE_HOT")
def one_hot(s: Sample) -> None:
    on, off = (s.model.constant(value, s.type) for value in (1, 0))
    s.op([s.indices((s.rows,), s.channels), s.channels, on, off], s.type, axis=-1)


@recipe("REVERSE_SEQUENCE")
def reverse_sequence(s: Sample) -> None:
    s.op([s.input(s.image[1:]), s.indices((s.side,), s.side + 1)], batch_dim=0, seq_dim=1)


@recipe("SEGMENT_SUM")
def segment_sum(s: Sample) -> None:
    s.op([s.input(s.matrix), s.model.input(np.arange(s.rows, dtype=np.int32) // s.side)])


@recipe("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM")
def unsorted_segment(s: Sample) -> None:
    ids = s.model.input(s.model.rng.permutation(s.rows).astype(np.int32) // 4)
    s.op([s.input(s.matrix), ids, s.rows // 4])


@recipe("WHERE")
def where(s: Sample) -> None:
    s.op([s.model.input(s.model.rng.random(s.matrix) < 0.1, s.type)], "int64")


@recipe("UNIQUE")
def unique(s: Sample) -> None:
    x = s.model.input(s.model.rng.integers(100, size=4 * s.rows), s.type)
    s.op([x], [x, "int32"], idx_out_type="int32")


@recipe("TOPK_V2")
def top_k(s: Sample) -> None:
    x = s.input((s.side // 4, s.rows))
    s.op([x, 5], [x, "int32"])


@recipe("ARG_MAX ARG_MIN")
def extreme_position(s: Sample) -> None:
    s.op([s.input(), 3], "int32", output_type="int32")


@recipe("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def suppression(s: Sample) -> None:
    corners = s.model.random((s.rows, 2), low=0, high=1)
    boxes = s.model.input(np.hstack([corners, corners + s.model.random((s.rows, 2), low=0.1, high=0.3)]))
    inputs = [boxes, s.input((s.rows,), low=0, high=1), s.side, 0.5, 0.2]
    if s.code.endswith("V4"):
        s.op(inputs, ["int32", "int32"])
    else:
        s.op([*inputs, 0.5], ["int32", "float32", "int32"])


@recipe("TFLite_Detection_PostProcess")
def detection(s: Sample) -> None:
    anchors = 2 * s.rows
    inputs = [s.input((1, anchors, 4)), s.input((1, anchors, s.channels + 1), low=0, high=1)]
    options: dict[str, Any] = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    options |= {"max_detections": s.side // 2, "max_classes_per_detection": 1, "num_classes": s.channels}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6}
    s.op([*inputs, s.model.constant((anchors, 4), s.type, low=0.1, high=1)], ["float32"] * 4, **options)
