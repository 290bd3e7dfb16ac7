"""Times `armpy batch` beside a plain LiteRT and Pillow loop, on JPEGs that it cuts from the given photographs.

python benchmarks/batch.py MODEL PHOTOGRAPH... [--size 640x480] [--count 1000] [--turns 3]

Each side is a whole process, with its start, and counts its best turn. The model takes one channels-last picture with
ImageNet's normalization.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

_PLAIN_LOOP = """
import json, os, sys
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

model, folder, results = sys.argv[1:]
interpreter = Interpreter(model, num_threads=len(os.sched_getaffinity(0)))
interpreter.allocate_tensors()
(given,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
mean, std = np.float32([0.485, 0.456, 0.406]) * 255, np.float32([0.229, 0.224, 0.225]) * 255
(scale, zero_point), (_, height, width, _) = given["quantization"], given["shape"]
with open(results, "w") as file:
    for name in sorted(os.listdir(folder)):
        picture = Image.open(os.path.join(folder, name)).convert("RGB").resize((width, height), Image.BILINEAR)
        x = (np.asarray(picture, np.float32) - mean) / std
        if scale:
            x = np.clip(np.rint(x / scale + zero_point), np.iinfo(given["dtype"]).min, np.iinfo(given["dtype"]).max)
        interpreter.set_tensor(given["index"], x.astype(given["dtype"], copy=False)[None])
        interpreter.invoke()
        print(json.dumps(int(interpreter.get_tensor(output["index"]).argmax())), file=file)
"""


def write_pictures(photographs: list[Path], folder: Path, size: tuple[int, int], count: int) -> None:
    """Random crops, with a sensor's noise, which is much of what a real JPEG holds."""
    rng, sources = np.random.default_rng(0), [Image.open(path).convert("RGB") for path in photographs]
    noise = rng.normal(0, 4, (size[1], size[0], 3)).astype(np.int16)
    for number in range(count):
        source = sources[number % len(sources)]
        left, top, right, bottom = (rng.uniform(0, 0.2, 4) + np.array([0, 0, 0.8, 0.8])) * (source.size * 2)
        pixels = np.asarray(source.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))) + noise
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number:06}.jpg", quality=90)


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photographs", type=Path, nargs="+")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default=(640, 480))
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        folder, ours, theirs = (Path(work, name) for name in ("pictures", "ours", "theirs"))
        folder.mkdir()
        write_pictures(options.photographs, folder, options.size, options.count)
        commands = [
            ("-c", _PLAIN_LOOP, options.model, folder, theirs),
            ("-m", "armpy", "batch", options.model, folder, "--results", ours, "--restart"),
        ]
        loop, batch = np.min([[seconds_of(*command) for command in commands] for _ in range(options.turns)], axis=0)
        classes = [json.loads(line)["outputs"][0]["top"][0]["class"] for line in ours.read_text().splitlines()]
        same = np.mean(np.equal(classes, np.loadtxt(theirs)))
    print(f"plain loop {loop:.2f} s, armpy batch {batch:.2f} s: {loop / batch:.2f} times, {same:.1%} the same class")


if __name__ == "__main__":
    main()
