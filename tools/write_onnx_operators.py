"""Write docs/onnx-operators.md from the registry of translations and ONNX's schemas."""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import onnx

from armpy.onnx import reader, schemas
from armpy.onnx.registry import TRAITS

PAGE = Path(__file__).parents[1] / "docs" / "onnx-operators.md"
OPSETS = {"": schemas.NEWEST_OPSET, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "ai.onnx.preview.training": 1}
TRANSLATED, EXPANDED, KEPT, REFUSED = WAYS = (
    "Translated to layers",
    "Expanded through ONNX's function",
    "Not in the standard, and translated because ONNX Runtime has them",
    "Refused",
)
HEAD = f"""\
# ONNX operators

<!-- Written by tools/write_onnx_operators.py. Do not edit. -->

armpy reads opsets {schemas.OLDEST_OPSET} to {schemas.NEWEST_OPSET}, and a model's own functions.
An operator becomes [layers](operators.md), and `placement()` says where each runs.
A model with an operator that is not listed here gets one error that names them all.
"""
NOTES = """\
## Slower forms and differences

| Operator | Note |
|---|---|
| Maps, optionals, `Det`, `Unique` | They run on CpuRef. |
| Strings | They run on CpuRef, but for copies, gathers, `Equal` and the encoders' lookups. |
| Sequences | They run on CpuRef, unless one is made and at once taken apart. |
| Float8, float4, int4 and int2 | Inputs and outputs are arrays of `ml_dtypes`. Casts run on CpuRef. |
| `LSTM`, `GRU`, `RNN` | With `clip` or unusual activations, each time step is planned as layers of its own. |
| `DynamicQuantizeLSTM` | Its input stays float, and its state is rounded to 16 bits at most. |
| `DFT`, `STFT` | A length that is no power of two runs on CpuRef. |
| `Resize` | A scale that is no multiple of 1/256 needs a plan for each input size. |
| `RegexFullMatch` | The pattern is read by Python's `re`, which lacks RE2's `\\p{...}` classes. |
| `StringNormalizer` | Case follows Unicode's rules, whatever the `locale`. |
| Random operators | A seed fixes the stream, which is not ONNX Runtime's. |
| `Dropout` | `training_mode` is refused, unless the ratio is 0. |
"""


def operators() -> dict[str, dict[str, set[str]]]:
    """By domain, and by how armpy takes them."""
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for domain, name in {(each.domain, each.name) for each in onnx.defs.get_all_schemas()}:
        if schema := schemas.schema_of(domain, name, OPSETS.get(domain, 0)):
            is_translated = schemas.code_of(domain, name) in {*TRAITS, *reader.READ_AS_TENSORS}
            found[domain][TRANSLATED if is_translated else EXPANDED if schema.has_function else REFUSED].add(name)
    for domain, _, name in (code.rpartition(".") for code in TRAITS):
        if name not in found[domain][TRANSLATED]:
            found[domain][TRANSLATED if domain else KEPT].add(name)
    return found


def page() -> str:
    parts = [HEAD]
    for domain, ways in sorted(operators().items()):
        parts.append(f"## `{domain or 'ai.onnx'}`\n")
        lists = (f"**{way}:** {', '.join(f'`{name}`' for name in sorted(ways[way]))}." for way in WAYS if ways[way])
        parts += [textwrap.fill(text, 120) + "\n" for text in lists]
    return "\n".join([*parts, NOTES])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("docs/onnx-operators.md is stale; run python tools/write_onnx_operators.py")
