"""Operators that move elements by a pattern which is known in advance."""

from typing import Any

from operator_models.recipes import Sample, recipe


@recipe("RESHAPE")
def reshape(s: Sample) -> None:
    s.op([s.input(), [s.rows, -1]])


@recipe("SQUEEZE")
def squeeze(s: Sample) -> None:
    s.op([s.input()], squeeze_dims=[0])


@recipe("EXPAND_DIMS")
def expand_dims(s: Sample) -> None:
    s.op([s.input(), 1])


@recipe("TRANSPOSE")
def transpose(s: Sample) -> None:
    s.op([s.input(), [0, 3, 1, 2]])


@recipe("CONCATENATION PACK")
def join(s: Sample) -> None:
    x = s.input()
    options: dict[str, Any] = {"axis": 1, "values_count": 2} if s.code == "PACK" else {"axis": 3}
    s.op([x, s.model.input(x.shape, x)], **options)


@recipe("SPLIT")
def split(s: Sample) -> None:
    x = s.input()
    s.op([3, x], [x, x], num_splits=2)


@recipe("SPLIT_V")
def split_unevenly(s: Sample) -> None:
    x = s.input()
    s.op([x, [s.channels // 4, -1], 3], [x, x], num_splits=2)


@recipe("UNPACK")
def unpack(s: Sample) -> None:
    x = s.input((s.rows, 3, s.channels))
    s.op([x], [x] * 3, num=3, axis=1)


@recipe("SLICE")
def crop(s: Sample) -> None:
    s.op([s.input(), [0, 1, 1, 0], [1, s.side - 2, s.side - 2, -1]])


@recipe("STRIDED_SLICE")
def strided_slice(s: Sample) -> None:
    x = s.input()
    s.op([x, [0, 0, 1, 0], x.shape, [1, 2, 2, 1]])


@recipe("MIRROR_PAD PAD PADV2")
def pad(s: Sample) -> None:
    x = s.input()
    value = [s.model.constant((), x)] if s.code == "PADV2" else []
    s.op([x, [[0, 0], [1, 1], [1, 1], [0, 0]], *value])


@recipe("STABLEHLO_PAD")
def interior_pad(s: Sample) -> None:
    edges = [0, 1, 1, 0]
    s.op(
        [s.input(), s.model.constant((), s.type)],
        edge_padding_low=edges,
        edge_padding_high=edges,
        interior_padding=edges,
    )


@recipe("DILATE")
def dilate(s: Sample) -> None:
    s.op([s.input(), [1, 2, 2, 1], s.model.constant((), s.type)])


@recipe("TILE")
def tile(s: Sample) -> None:
    s.op([s.input(), [1, 2, 2, 1]])


@recipe("BROADCAST_TO")
def broadcast(s: Sample) -> None:
    s.op([s.input((1, s.side, 1, s.channels)), s.image], op_version=2)


@recipe("FILL")
def fill(s: Sample) -> None:
    value = s.input(())
    s.op([s.image, value], value)


@recipe("REVERSE_V2")
def reverse(s: Sample) -> None:
    s.op([s.input(), [2]])


@recipe("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def depth_blocks(s: Sample) -> None:
    s.op([s.input()], block_size=2)


@recipe("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND")
def batch_blocks(s: Sample) -> None:
    x = s.input(s.image if s.code == "SPACE_TO_BATCH_ND" else (4, s.side // 2, s.side // 2, s.channels))
    s.op([x, [2, 2], [[0, 0], [0, 0]]])


@recipe("MATRIX_DIAG")
def diagonal(s: Sample) -> None:
    s.op([s.input((s.channels, s.side))])


@recipe("MATRIX_SET_DIAG")
def set_diagonal(s: Sample) -> None:
    x = s.input((s.channels, s.side, s.side))
    s.op([x, s.model.input(x.shape[:2], x)])
