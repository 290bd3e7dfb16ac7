"""The inside of a `Worker`: `serve.py ENGINE MODEL THREADS INPUTS.npz`.

It prints its start-up figures, and then answers each line of `METHOD SECONDS` with a number. It imports little,
so that each engine pays for whatever it imports late.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

from engines import Call, import_engine
from timing import seconds_per_call


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def calls_per_second(call: Call, duration: float) -> float:
    """A mean, since a median would hide the stalls that contention causes."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < duration:
        call()
        count += 1
    return count / elapsed


def idle_share(call: Call, duration: float) -> float:
    """The share of one core that the process uses in the pause after a call."""
    call()
    start = time.process_time()
    time.sleep(duration)
    return (time.process_time() - start) / duration


def main(engine: str, model: str, threads: str, inputs: str) -> None:
    methods = {"time": seconds_per_call, "throughput": calls_per_second, "idle": idle_share}
    arrays = list(np.load(inputs).values())
    open_model = import_engine(engine)
    resident, start = resident_bytes(), time.perf_counter()
    call = open_model(model, int(threads), arrays)
    call()
    print(time.perf_counter() - start, resident_bytes() - resident, flush=True)
    for request in sys.stdin:
        method, duration = request.split()
        print(methods[method](call, float(duration)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
