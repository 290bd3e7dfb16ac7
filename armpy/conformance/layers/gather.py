"""Layers that read a table at positions which a tensor gives."""

import armpy as ann
from armpy.conformance.calls import Call, Rng, sample, tensor
from armpy.conformance.layers.shape import TYPES, Exact, built, copies


@copies(type=TYPES, axis=[0, 1, -1])
def gather(rng: Rng, type: str, axis: int) -> Call:
    table, indices, at = sample(rng, (3, 4, 5), type, -50, 50), [[2, 0, 1], [1, 1, 2]], axis % 3
    shape = (*(3, 4, 5)[:at], 2, 3, *(3, 4, 5)[at + 1 :])
    y = built(table, shape, lambda *i: table.array[(*i[:at], indices[i[at]][i[at + 1]], *i[at + 2 :])])
    return Exact("AddGatherLayer", ann.GatherDescriptor(axis), inputs=[table, tensor(indices)], expected=[y])


@copies(type=TYPES)
def gather_nd(rng: Rng, type: str) -> Call:
    table, coordinates = sample(rng, (3, 4, 5), type, -50, 50), [[2, 3], [0, 1], [2, 3], [1, 0]]
    y = built(table, (4, 5), lambda row, last: table.array[(*coordinates[row], last)])
    return Exact("AddGatherNdLayer", inputs=[table, tensor(coordinates)], expected=[y])
