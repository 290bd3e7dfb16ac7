"""The sizes past which armpy refuses a network. Each is well above real models."""

MAX_RANK = 16
MAX_TENSOR_BYTES = 1 << 32
MAX_SUBGRAPH_NESTING = 32
PLANS_PER_STAGE = 8
