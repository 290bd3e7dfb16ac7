"""Join consecutive steps to run depth first, where their tensors would leave the cache or pass between cores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from armpy._kernels import bands
from armpy.backends.cpu.memory import round_up
from armpy.backends.cpu.step import Rows, Step
from armpy.backends.places import ARENA, Buffer, Place

_FEWEST_BAND_PIXELS = 96  # with fewer, a product spends its time fetching weights
_CACHE_GAIN = 0.12  # the share of its work that a step saves when its large tensor stays in the cache
_MEETING_WORK = 2500  # what each thread loses between two steps, in vector operations
_LARGE_TENSOR = 0.5  # of the second cache, as is the next
_BAND_MEMORY = 0.6


def depth_first(steps: Sequence[Step], cache_bytes: int, threads: int) -> list[Step]:
    large = _LARGE_TENSOR * cache_bytes * threads
    if threads == 1 and not any(step.rows and _buffer(step.operands[0]).size > large for step in steps):
        return list(steps)
    uses = Counter(buffer for step in steps for buffer in {_buffer(o) for o in step.operands if isinstance(o, Place)})
    chains: list[list[Step]] = []
    for step in steps:
        chain = chains[-1] if chains else []
        if chain and len(chain) < bands.LONGEST_CHAIN and _feeds(chain[-1], step, uses):
            longer = [*chain, step]
            gain = _MEETING_WORK * threads if threads > 1 else 0.0
            if _buffer(chain[-1].operands[0]).size > large:
                gain += _CACHE_GAIN * (chain[-1].work + step.work)
            if gain > _wasted(longer, threads) - _wasted(chain, threads) and _band_rows(longer, cache_bytes):
                chain.append(step)
                continue
        chains.append([step])
    return [chain[0] if len(chain) == 1 else _joined(chain, _band_rows(chain, cache_bytes)) for chain in chains]


def _buffer(place: object) -> Buffer:
    assert isinstance(place, Place)
    return place.resolved().buffer


def _rows(step: Step) -> Rows:
    assert step.rows
    return step.rows


def _row_bytes(step: Step) -> int:
    return _rows(step).target_bytes // _rows(step).height


def _fed(maker: Step, reader: Step) -> list[int]:
    made = _buffer(maker.operands[0])
    return [n for n, operand in enumerate(reader.operands) if isinstance(operand, Place) and _buffer(operand) is made]


def _feeds(maker: Step, reader: Step, uses: Counter[Buffer]) -> bool:
    """Whether the reader takes the maker's whole result row by row, and nothing else ever sees it."""
    if not (maker.rows and reader.rows):
        return False
    made, fed = _buffer(maker.operands[0]), _fed(maker, reader)
    private = made.tensor == ARENA and uses[made] == 2 and made.size == maker.rows.target_bytes
    by_rows = fed and all(reader.rows.source_bytes.get(number) == made.size for number in fed)
    return bool(private and by_rows and reader.rows.source_height == maker.rows.height)


def _held_rows(chain: Sequence[Step], band_rows: int) -> list[int]:
    """For each step, the most rows that one band needs of it."""
    held = [band_rows]
    for reader in map(_rows, reversed(chain[1:])):
        held.insert(0, min((held[0] - 1) * reader.stride + reader.reach, reader.source_height))
    return held


def _wasted(chain: Sequence[Step], threads: int) -> float:
    """The work lost to rows that two threads both make, and to whole rows that do not share out evenly."""
    if threads == 1 or len(chain) == 1:
        return 0
    height = _rows(chain[-1]).height
    repeated = sum((held - 1) / _rows(s).height * s.work for s, held in zip(chain, _held_rows(chain, 1), strict=True))
    return (threads - 1) * repeated + -height % threads / height * sum(step.work for step in chain)


def _band_rows(chain: Sequence[Step], cache_bytes: int) -> int:
    """The tallest band that fits the cache, or 0 if the chain would not pay."""
    last, weights = _rows(chain[-1]), sum(_rows(step).weight_bytes for step in chain)
    rows = min(last.height, 64)
    while rows and _buffer_bytes(chain, rows) + min(weights, cache_bytes // 4) > _BAND_MEMORY * cache_bytes:
        rows = rows * 3 // 4
    return rows if rows * last.pixels >= _FEWEST_BAND_PIXELS or weights < cache_bytes // 16 else 0


def _buffer_bytes(chain: Sequence[Step], band_rows: int) -> int:
    return sum(held * _row_bytes(step) for step, held in zip(chain[:-1], _held_rows(chain, band_rows), strict=False))


def _joined(chain: Sequence[Step], band_rows: int) -> Step:
    links, operands, scratch = [], [], round_up(max(step.scratch for step in chain) + 256)
    for index, (step, held) in enumerate(zip(chain, _held_rows(chain, band_rows), strict=True)):
        rows, fed, last = _rows(step), _fed(chain[index - 1], step) if index else [], index == len(chain) - 1
        operands += [None if n in fed or not (n or last) else operand for n, operand in enumerate(step.operands)]
        links.append(
            {
                "function": step.kernel[0],
                "parameters": step.kernel[1],
                "operand_count": len(step.operands),
                "fed": sum(1 << number for number in fed),
                "stride": rows.stride,
                "reach": rows.reach,
                "top": rows.top,
                "rows": rows.height,
                "units_per_row": step.units // rows.height,
                "row_bytes": _row_bytes(step),
                "buffer": scratch,
                "buffer_rows": held,
            }
        )
        scratch += 0 if last else round_up(held * _row_bytes(step))
    return Step(
        " > ".join(step.label for step in chain),
        bands.chain(links, band_rows),
        operands,
        _rows(chain[-1]).height,
        sum(step.work for step in chain),
        scratch,
        most_tasks=1,
        multiply_adds=sum(step.multiply_adds for step in chain),
        arithmetic=max(chain, key=lambda step: step.multiply_adds).arithmetic,
        layer=chain[0].layer,
        parts=chain,
    )
