"""The launch that every convolution and matrix multiplication ends in."""

from __future__ import annotations

from typing import Any, NamedTuple

from armpy.backends.opencl import tiles
from armpy.backends.opencl.abi import Pitches, Type, Window
from armpy.backends.opencl.schedule import Builder, Tensor
from armpy.value import Array, Shape, divide_up


class _Launch(NamedTuple):
    kernel: str
    extents: Shape
    options: dict[str, Any]


def operand_types(source: Tensor, weights: Tensor) -> dict[str, Any]:
    return {"SOURCE": Type.UInt8 if source.type == Type.Int8 else source.type, "WEIGHTS": weights.type}


def launch_gemm(
    builder: Builder,
    finish: list[Any],
    source: Tensor,
    weights: Tensor,
    slices: Array,
    window: Window,
    pitches: Pitches,
) -> None:
    """`slices` has a row of offsets for each group or matrix: source and weights in vec4s, target, terms in vec4s."""
    depth = window.size_y * window.size_x * pitches.depth_vec4s
    gemm = tiles.Gemm(len(slices), window.pixels, depth, 2 * divide_up(window.channels, 8))
    types, multiply_adds = operand_types(source, weights), gemm.slices * gemm.pixels * window.channels * 4 * depth
    _build_every_tile(builder, types)
    chosen = _through_local_memory(builder, gemm, types) or _direct(builder, gemm, types)
    arguments = *finish, source, weights, builder.table(slices), window, pitches
    builder.launch(chosen.kernel, chosen.extents, *arguments, multiply_adds=multiply_adds, **types, **chosen.options)


def _build_every_tile(builder: Builder, types: dict[str, Any]) -> None:
    """So that no later shape waits for the compiler."""
    device = builder.device
    for tile in tiles.local_tiles(device.capacity):
        _fits(builder, tile, types)
    for rows in tiles.DIRECT_ROWS:
        builder.program("gemm", **types, ROWS=rows, SPLIT=0)
        if device.capacity.is_gpu:
            builder.program("gemm", **types, ROWS=rows, SPLIT=tiles.most_split_items(device.capacity, rows))


def _defines(tile: tiles.LocalTile) -> dict[str, int]:
    return {name.upper(): number for name, number in tile._asdict().items()}


def _fits(builder: Builder, tile: tiles.LocalTile, types: dict[str, Any]) -> bool:
    """It builds the tile's program, whose registers may allow a smaller work-group than the device does."""
    if tile.items > builder.device.largest_group:
        return False
    return tile.items <= builder.program("tiled_gemm", **types, **_defines(tile)).largest_group


def _through_local_memory(builder: Builder, gemm: tiles.Gemm, types: dict[str, Any]) -> _Launch | None:
    tile = tiles.local_tile(builder.device.capacity, gemm)
    if not (tile and _fits(builder, tile, types)):
        return None
    return _Launch("tiled_gemm", (tile.groups(gemm), 1, gemm.slices), {"group": (tile.items, 1, 1), **_defines(tile)})


def _direct(builder: Builder, gemm: tiles.Gemm, types: dict[str, Any]) -> _Launch:
    device, blocks = builder.device, gemm.vec4s // 2
    rows, width, _, lanes = tiles.direct_tile(device.capacity, gemm, device.largest_group)
    if lanes == 1:
        extents = blocks, divide_up(gemm.pixels, rows), gemm.slices
        return _Launch("gemm", extents, {"width": width, "ROWS": rows, "SPLIT": 0})
    defines = {"ROWS": rows, "SPLIT": tiles.most_split_items(device.capacity, rows)}
    largest_group = builder.program("gemm", **types, **defines).largest_group
    _, width, height, lanes = tiles.direct_tile(device.capacity, gemm, largest_group)
    extents = divide_up(blocks, width), divide_up(gemm.pixels, rows * height), gemm.slices
    return _Launch("gemm", extents, {"group": (width, height, min(lanes, device.deepest_group)), **defines})
