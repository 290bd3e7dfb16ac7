"""The example that generates text, and the benchmark of it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from armpy.tflite import Interpreter

from .decoder import Decoder, exported

ROOT = Path(__file__).parents[2]
SIZES = Decoder(positions=24, depth=8, transposed=True)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.tflite").write_bytes(exported(SIZES))
    return tmp_path / "model.tflite"


def output_of(script, *arguments):
    done = subprocess.run([sys.executable, ROOT / script, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_gives_what_decoding_each_token_on_cpuref_gives(path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(SIZES.words)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(vocabulary := str(path.with_name("tokenizer.json")))
    printed = output_of("examples/generate.py", path, vocabulary, "w3 w1 w4 w1 w5 w9 w2").split()

    runner, tokens = Interpreter(path, backends=["CpuRef"]).get_signature_runner("decode"), [3, 1, 4, 1, 5, 9, 2]
    cache = {name: np.zeros(d["shape"], "f4") for name, d in runner.get_input_details().items() if "kv_" in name}
    for position in range(SIZES.positions):
        _, places, mask = SIZES.step(position)
        cache = runner(tokens=np.int32([[tokens[position]]]), input_pos=places, mask=mask, **cache)
        logits = cache.pop("logits")
        tokens += [logits.argmax()] * (position == len(tokens) - 1)
    assert printed == [f"w{token}" for token in tokens]


def test_the_benchmark_times_both_engines(path):
    pytest.importorskip("ai_edge_litert")
    saved = path.with_name("figures.json")
    output_of("benchmarks/language.py", path, "--prompt", "8", "--decoded", "3", "--rounds", "1", "--json", saved)
    (figures,) = json.loads(saved.read_text())["results"].values()
    assert figures.keys() == {"armpy", "LiteRT"}
    assert min(figures["armpy"][:3]) > 0
