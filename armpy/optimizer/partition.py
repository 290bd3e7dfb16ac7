"""Order placed layers into few runs, each for one backend."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

from armpy.network.graph import AnyLayer


def partition(layers: Sequence[AnyLayer], backend_ids: Sequence[str]) -> list[tuple[str, list[AnyLayer]]]:
    """Stay on a backend while it has a layer ready. Runs are stretches of one topological order, so never cyclic."""
    if len(set(backend_ids)) == 1:
        return [(backend_ids[0], list(layers))]
    maker = {value: index for index, layer in enumerate(layers) for value in layer.outputs}
    readers: list[list[int]] = [[] for _ in layers]
    waiting = [0] * len(layers)
    ready: dict[str, list[int]] = defaultdict(list)
    for index, layer in enumerate(layers):
        for value in layer.inputs:
            if value in maker:
                readers[maker[value]].append(index)
                waiting[index] += 1
        if not waiting[index]:
            ready[backend_ids[index]].append(index)
    runs = []
    while any(ready.values()):
        backend_id = backend_ids[min(queue[0] for queue in ready.values() if queue)]
        run = []
        while ready[backend_id]:
            index = heapq.heappop(ready[backend_id])
            run.append(layers[index])
            for reader in readers[index]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready[backend_ids[reader]], reader)
        runs.append((backend_id, run))
    return runs
