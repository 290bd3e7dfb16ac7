"""Features for text models."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.text import LshProjection, LshProjectionDescriptor, LshProjectionType, SkipGram, SkipGramDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Value


@translates("SKIP_GRAM")
def skip_gram(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    descriptor = SkipGramDescriptor(
        op.options["ngram_size"], op.options["max_skip_size"], op.options["include_all_ngrams"]
    )
    return net.add(SkipGram, descriptor, op.inputs, op.outputs)


@describes(LshProjection, "LSH_PROJECTION")
def lsh_projection(op: OperatorView, *inputs: Value) -> LshProjectionDescriptor:
    return LshProjectionDescriptor(LshProjectionType(op.options["type"]))
