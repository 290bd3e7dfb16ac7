"""How a layer is cut into work-items and work-groups, from its size and the size of the device."""

from __future__ import annotations

from typing import NamedTuple

from armpy.backends.opencl.abi import LARGEST_GROUP
from armpy.value import divide_up

USUAL_GROUP = 64  # whole warps or wavefronts on every vendor's GPUs, and few enough to leave each its registers
_VEC4_BYTES = 16
_ATTENTION_BYTES = 6 * _VEC4_BYTES  # of local memory, for each work-item
_LONGEST_SHARE = 256  # of a row, for a work-item of a device that is partly idle
_ITEMS_PER_UNIT = 256  # about what a GPU's compute unit needs, to have work while loads are under way
_INSTRUCTIONS_PER_CYCLE, _LATENCY = 128, 400  # of a compute unit, and of a load from global memory
_START, _LOCAL_LOAD, _STAGE_OVERHEAD, _FINISH = 200, 4, 100, 100  # what each costs a work-item, in instructions


class Capacity(NamedTuple):
    """What the choices depend on."""

    compute_units: int
    is_gpu: bool
    local_bytes: int
    has_local_memory: bool
    """Whether it is memory of its own. On Mali and on CPUs it is only the cache again."""

    def is_filled_by(self, items: int) -> bool:
        return not self.is_gpu or items >= self.compute_units * _ITEMS_PER_UNIT


class Gemm(NamedTuple):
    """`slices` GEMMs of `pixels` by `depth` by `vec4s`. The last two count vec4s."""

    slices: int
    pixels: int
    depth: int
    vec4s: int


class LocalTile(NamedTuple):
    """The parameters of tiled_gemm.cl."""

    rows: int
    vec4s: int
    height: int
    width: int
    lanes: int
    depth: int

    @property
    def items(self) -> int:
        return self.width * self.height * self.lanes

    @property
    def local_bytes(self) -> int:
        stage = self.rows * self.height * (self.depth + 1) + 4 * self.depth * self.vec4s * self.width
        return _VEC4_BYTES * max(stage, min(self.lanes, self.rows * self.vec4s) * self.items)

    def groups(self, gemm: Gemm) -> int:
        """For each slice."""
        return divide_up(gemm.pixels, self.rows * self.height) * divide_up(gemm.vec4s, self.vec4s * self.width)


class DirectTile(NamedTuple):
    """The parameters of gemm.cl. With one lane, the work-group is the tuner's to choose."""

    rows: int
    width: int
    height: int = 1
    lanes: int = 1


class AttentionTile(NamedTuple):
    """A work-group of attention.cl: `tiles` of four queries, whose keys `splits` teams of `lanes` share out."""

    lanes: int
    splits: int
    tiles: int

    @property
    def local_bytes(self) -> int:
        return _ATTENTION_BYTES * self.lanes * self.splits * self.tiles


# From the largest, which loads least for each multiply-add, to the one that makes the most work-groups.
LOCAL_TILES = (
    LocalTile(rows=8, vec4s=2, height=16, width=8, lanes=1, depth=4),
    LocalTile(rows=4, vec4s=1, height=16, width=16, lanes=1, depth=4),
    LocalTile(rows=4, vec4s=1, height=8, width=8, lanes=4, depth=16),
    LocalTile(rows=4, vec4s=1, height=4, width=4, lanes=16, depth=32),
)


DIRECT_ROWS = DEPTHWISE_COLUMNS = (1, 4)


def local_tiles(device: Capacity) -> list[LocalTile]:
    """Those that the device may get."""
    usable = LOCAL_TILES if device.is_gpu and device.has_local_memory else ()
    return [tile for tile in usable if tile.local_bytes < device.local_bytes]


def _cycles(device: Capacity, gemm: Gemm, tile: LocalTile) -> float:
    """A rough estimate, for ranking: the busiest compute unit's instructions, and one work-group's waits for memory."""
    stages, finishes = divide_up(gemm.depth, tile.depth), divide_up(tile.rows * tile.vec4s, tile.lanes)
    multiply_adds, local_loads = 16 * tile.rows * tile.vec4s, tile.rows + 4 * tile.vec4s
    stage = (multiply_adds + _LOCAL_LOAD * local_loads) * tile.depth // tile.lanes + _STAGE_OVERHEAD
    instructions = _START + stages * stage + finishes * _FINISH
    groups = divide_up(gemm.slices * tile.groups(gemm), device.compute_units)
    return groups * tile.items * instructions / _INSTRUCTIONS_PER_CYCLE + (stages + finishes) * _LATENCY


def local_tile(device: Capacity, gemm: Gemm) -> LocalTile | None:
    """The one that should be fastest, of those whose multiply-adds would not be mostly padding."""

    def suits(tile: LocalTile) -> bool:
        area = tile.groups(gemm) * tile.rows * tile.height * tile.vec4s * tile.width
        padded = area * divide_up(gemm.depth, tile.depth) * tile.depth
        return 0 < padded <= 3 * gemm.pixels * gemm.vec4s * gemm.depth

    return min(filter(suits, local_tiles(device)), key=lambda tile: _cycles(device, gemm, tile), default=None)


def most_split_items(device: Capacity, rows: int) -> int:
    """How many work-items' sums fit in local memory, with room to spare for the driver."""
    return LARGEST_GROUP if 2 * rows * _VEC4_BYTES * LARGEST_GROUP < device.local_bytes else LARGEST_GROUP // 4


def direct_tile(device: Capacity, gemm: Gemm, largest_group: int) -> DirectTile:
    """The depth is split until the device is full, or a lane would have too little of it."""
    rows, blocks = DIRECT_ROWS[gemm.pixels > 1], gemm.vec4s // 2
    items, lanes = gemm.slices * divide_up(gemm.pixels, rows) * blocks, 1
    size = min(most_split_items(device, rows), largest_group)
    width = min(8 if blocks >= 6 else 2, size)
    while not device.is_filled_by(items * lanes) and 4 * lanes <= gemm.depth and 8 * lanes <= size:
        lanes *= 2
    if lanes == 1:
        return DirectTile(rows, width)
    width = min(width, 4)
    return DirectTile(rows, width, max(min(size // (width * lanes), 4, gemm.pixels // rows), 1), lanes)


def depthwise_columns(device: Capacity, vec4s: int) -> int:
    """How many neighbouring pixels a work-item takes, of a layer with this many vec4s of results."""
    return DEPTHWISE_COLUMNS[device.is_filled_by(vec4s // 4)]


def row_lanes(device: Capacity, rows: int, length: int) -> int:
    """How many work-items share a row that they reduce."""
    if length >= 4096 and not device.is_filled_by(64 * rows):
        return LARGEST_GROUP
    return 64 if length > 1024 or (length >= 128 and not device.is_filled_by(16 * rows)) else 16


def leaves_device_idle(device: Capacity, rows: int, length: int) -> bool:
    """Whether a work-group for each row would take far longer than several launches that fill the device."""
    return length > _LONGEST_SHARE * LARGEST_GROUP and not device.is_filled_by(LARGEST_GROUP * rows)


def attention_tile(device: Capacity, tiles: int, keys: int, vec4s: int, largest_group: int) -> AttentionTile:
    """A lane for each vec4 of a value. The keys are split until the device is full, or a team would have none."""
    size = min(largest_group, device.local_bytes // (2 * _ATTENTION_BYTES))  # two work-groups fit a compute unit
    lanes, splits = min(1 << (vec4s - 1).bit_length(), USUAL_GROUP, size), 1
    while not device.is_filled_by(tiles * lanes * splits) and 2 * lanes * splits <= size and 4 * lanes * splits < keys:
        splits *= 2
    return AttentionTile(lanes, splits, max(min(USUAL_GROUP, size) // (lanes * splits), 1))
