"""The tables of TFLite's schema, but for the operators' options."""

IDENTIFIER = b"TFL3"
VERSION = 3

MODEL = "version:I operator_codes:[t] subgraphs:[t] - buffers:[t] - metadata:[t] signature_defs:[t]"
METADATA = "name:s buffer:I"
OPERATOR_CODE = "deprecated_builtin_code:b custom_code:s version:i=1 builtin_code:i"
SUBGRAPH = "tensors:[t] inputs:[i] outputs:[i] operators:[t] name:s"
SIGNATURE = "inputs:[t] outputs:[t] key:s - subgraph:I"
TENSOR_MAP = "name:s tensor:I"
OPERATOR = (
    "code:I inputs:[i] outputs:[i] tag1:B options1:t custom_options:y - - intermediates:[i] "
    "large_options_offset:Q large_options_size:Q tag2:B options2:t"
)

BUFFER = "data:<B> offset:Q size:Q"
TENSOR = "shape:[i] type:B buffer:I name:s quantization:t is_variable:? sparsity:t shape_signature:[i] - - external:I"
QUANTIZATION = "- - scales:<f> zero_points:<q> details_type:B details:t axis:i"
BLOCKWISE = "scales:i zero_points:i block_size:i block_shape:[i]"
BLOCKWISE_DETAILS, MULTI_AXIS_DETAILS = 2, 3
SPARSITY = "traversal_order:[i] block_map:[i] levels:[t]"
LEVEL = "format:b dense_size:i array_segments_type:B array_segments:t array_indices_type:B array_indices:t"
INDEX_VECTORS = {1: "values:<i>", 2: "values:<H>", 3: "values:<B>"}
