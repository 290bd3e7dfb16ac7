"""Generate text from a language model that litert-torch exported, with its KV cache updated in place."""

import argparse

import numpy as np
from tokenizers import Tokenizer

from armpy.tflite import CompiledModel, Options

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a .tflite file with the signatures prefill_N and decode")
parser.add_argument("tokenizer", help="its tokenizer.json")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(arguments.tokenizer).compile()
model = CompiledModel.from_file(arguments.model, options=Options())
signatures = model.get_signature_list()
prefill = min(key for key in signatures if key.startswith("prefill"))

# One buffer for each cache tensor is the input and the output of both signatures.
names = [name for name in signatures["decode"]["inputs"] if name.startswith("kv_")]
cache = {name: model.create_input_buffer_by_name("decode", name) for name in names}
inputs, outputs = (
    {key: {name: cache.get(name) or make(key, name) for name in signatures[key][side]} for key in (prefill, "decode")}
    for side, make in (("inputs", model.create_input_buffer_by_name), ("outputs", model.create_output_buffer_by_name))
)
chunk, room = inputs[prefill]["tokens"].array.size, max(cache[names[0]].array.shape)


def run(key: str, tokens: list[int], start: int) -> None:
    """A short prefill is padded. Later tokens overwrite what the padding leaves in the cache."""
    positions = start + np.arange(inputs[key]["tokens"].array.size, dtype=np.int32)
    inputs[key]["tokens"].write(np.resize(np.array(tokens, np.int32), len(positions)))
    inputs[key]["input_pos"].write(positions)
    if mask := inputs[key].get("mask"):
        mask.array[...] = np.where(np.arange(mask.array.shape[-1]) <= positions[:, None], 0, -np.inf)
    model.run_by_name(key, inputs[key], outputs[key])


tokens = list(tokenizer.encode(arguments.prompt).ids)
if not 0 < len(tokens) <= room // chunk * chunk:
    raise SystemExit(f"the prompt has {len(tokens)} tokens, and must have 1 to {room // chunk * chunk}")
for start in range(0, len(tokens) - 1, chunk):
    run(prefill, tokens[start : start + chunk], start)

for position in range(len(tokens) - 1, min(len(tokens) - 1 + arguments.tokens, room)):
    run("decode", tokens[-1:], position)
    tokens.append(int(outputs["decode"]["logits"].array.argmax()))
    if not tokenizer.decode(tokens[-1:], skip_special_tokens=True):  # such as the end of the text
        break
print(tokenizer.decode(tokens))
