"""Features for text models."""

from armpy.frontend.view import OperatorView
from armpy.layers.text import LshProjection, LshProjectionDescriptor, LshProjectionType, SkipGram, SkipGramDescriptor
from armpy.tflite.registry import describes
from armpy.value import Value


@describes(SkipGram, "SKIP_GRAM")
def skip_gram(op: OperatorView, text: Value) -> SkipGramDescriptor:
    return SkipGramDescriptor(op.options["ngram_size"], op.options["max_skip_size"], op.options["include_all_ngrams"])


@describes(LshProjection, "LSH_PROJECTION")
def lsh_projection(op: OperatorView, *inputs: Value) -> LshProjectionDescriptor:
    return LshProjectionDescriptor(LshProjectionType(op.options["type"]))
