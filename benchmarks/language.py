"""Time language models against LiteRT, each with its KV cache in place."""

import importlib
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np

from report import json_option, print_markdown, save_json, with_progress

_ENGINES = {"armpy": "armpy.tflite", "LiteRT": "ai_edge_litert.compiled_model"}
_COLUMNS = "First token, s", "Prefill, tokens/s", "Decode, tokens/s", "Memory, MiB"


def measure(module: str, path: Path, threads: int, prompt: int, decoded: int) -> list[float]:
    """Seconds to open the model and run each signature once, for a prefilled token and for a decoded one; and MiB."""
    engine, before = importlib.import_module(module), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    opened, options = time.perf_counter(), engine.Options(cpu_options=engine.CpuOptions(num_threads=threads))
    model = engine.CompiledModel.from_file(str(path), options=options)
    signatures = model.get_signature_list()
    keys = min(key for key in signatures if key.startswith("prefill")), "decode"
    shapes = {key: {name: each["shape"] for name, each in model.get_input_tensor_details(key).items()} for key in keys}
    cache = {name: model.create_input_buffer_by_name("decode", name) for name in shapes["decode"] if "kv_" in name}
    for name, buffer in cache.items():
        buffer.write(np.zeros(shapes["decode"][name], np.float32))
    makers = {"inputs": model.create_input_buffer_by_name, "outputs": model.create_output_buffer_by_name}
    buffers = {
        key: [{n: cache.get(n) or make(key, n) for n in signatures[key][side]} for side, make in makers.items()]
        for key in keys
    }

    def seconds_per_token(key: str, start: int) -> float:
        positions, inputs = start + np.arange(shapes[key]["tokens"][1], dtype=np.int32), buffers[key][0]
        inputs["tokens"].write(positions % 41)
        inputs["input_pos"].write(positions)
        if "mask" in inputs:
            is_seen = np.arange(shapes[key]["mask"][-1]) <= positions[:, None]
            inputs["mask"].write(np.where(is_seen, 0, -np.inf).astype(np.float32))
        began = time.perf_counter()
        model.run_by_name(key, *buffers[key])
        return (time.perf_counter() - began) / len(positions)

    for key in keys:
        seconds_per_token(key, 0)
    first, chunk = time.perf_counter() - opened, shapes[keys[0]]["tokens"][1]
    prefill = statistics.mean(seconds_per_token(keys[0], start) for start in range(0, prompt, chunk))
    decode = statistics.median(seconds_per_token("decode", prompt + step) for step in range(decoded))
    return [first, prefill, decode, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024]


def in_new_process(*arguments: object) -> list[float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()  # type: ignore[arg-type]


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--prompt", type=click.IntRange(1), default=384, help="How many tokens are prefilled.")
@click.option("--decoded", type=click.IntRange(1), default=48, help="How many are then decoded.")
@click.option("--rounds", type=click.IntRange(1), default=2, help="The best of each figure counts.")
@click.option("--threads", type=click.IntRange(1), default=1)
@json_option
def main(paths: list[Path], prompt: int, decoded: int, rounds: int, threads: int, json_path: Path | None) -> None:
    """Time models that litert-torch exported, with signatures prefill_N and decode. Each run has a new process."""
    results, rows = {}, []
    for path in with_progress(paths, "Models"):
        runs = [
            [in_new_process(module, path, threads, prompt, decoded) for module in _ENGINES.values()]
            for _ in range(rounds)
        ]
        best = np.min(runs, 0)
        results[str(path)] = dict(zip(_ENGINES, best.tolist(), strict=True))
        cells = [(f"{a:.2f}", f"{1 / b:.0f}", f"{1 / c:.0f}", f"{d:.0f}") for a, b, c, d in best]
        rows.append([path.stem, *(cell for pair in zip(*cells, strict=True) for cell in pair)])
    print_markdown(["Model", *(header for column in _COLUMNS for header in (column, "LiteRT"))], rows)
    save_json(json_path, results)


if __name__ == "__main__":
    main()
