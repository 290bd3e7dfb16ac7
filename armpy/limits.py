"""The sizes past which armpy refuses a network. Each is well above real models."""

MAX_RANK = 16
MAX_TENSOR_BYTES = 1 << 32
MAX_SUBGRAPH_NESTING = 32
PLANS_PER_STAGE = 8
SYMBOLIC_PLANS_PER_STAGE = 32
"""Each serves a whole class of shapes."""
FOLDING_ALLOWANCE = 1 << 24
"""A constant that passes 16 times its operands' bytes by more than this is made when the network runs."""
SUBGRAPH_PLAN_BYTES = 1 << 24
"""A subgraph's stage keeps more plans while they fit in this. A loop may need one for each of its steps."""

# A model file. The counts are over all of its subgraphs.
MAX_OPERATORS = 1 << 20
MAX_TENSORS = 1 << 22
MAX_STRINGS = 1 << 24
"""In one input or output."""
MAX_PARAMETERS = 1 << 16
"""In a tensor that holds an operator's axes, shape or amounts."""
MAX_INLINED_OPERATORS = 1 << 16
"""Past this many, a composite calls its decomposition: nested composites could multiply without end."""
MAX_PACKED_BYTES = 1 << 24
"""Of all its label files and descriptions, once unpacked."""
MAX_EXPANSION = 256
"""How many times its own size a file may decode to, beyond EXPANSION_ALLOWANCE bytes."""
EXPANSION_ALLOWANCE = 1 << 24
