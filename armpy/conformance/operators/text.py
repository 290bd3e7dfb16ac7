"""N-grams and their projection."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

_SENTENCES = [b"a quick\tbrown  fox jumps over \n", b"two words", b"", b" lead by one", b"  lead by two", b" x", b" "]


@case(size=[1, 2, 3], skip=[0, 2], shorter=[False, True])
def skip_gram(m: ModelBuilder, size: int, skip: int, shorter: bool) -> None:
    text = m.input(_SENTENCES[:1], later=[[sentence] for sentence in _SENTENCES[1:]])
    m.op("SKIP_GRAM", [text], ngram_size=size, max_skip_size=skip, include_all_ngrams=shorter)


@case(kind=[1, 2], type=["int32", "float32", "string"], weighted=[False, True])
def lsh_projection(m: ModelBuilder, kind: int, type: str, weighted: bool) -> None:
    weights = [m.input((5,))] if weighted else []
    m.op("LSH_PROJECTION", [m.constant((3, 9)), m.input((5, 2), type), *weights], "int32", type=kind)


@case(width=[1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
def lsh_projection_of_rows_of_any_length(m: ModelBuilder, width: int) -> None:
    m.op("LSH_PROJECTION", [m.input((4, 32)), m.input((2, width), "uint8")], "int32", type=1)
