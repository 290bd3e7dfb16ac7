"""The builtin operators of TFLite's schema, and their options. `flatbuffer/fields.py` has the notation for fields."""

BUILTINS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC
    LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH
    SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
""".split()  # noqa: SIM905 - a list would take 210 lines
"""Each operator's name, at its code."""

ENUMS = {
    "padding": "SAME VALID",
    "fused_activation_function": "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT",
    "weights_format": "DEFAULT SHUFFLED4X16INT8",
    "kernel_type": "FULL BASIC",
    "type": "UNKNOWN SPARSE DENSE",
    "combiner": "SUM MEAN SQRTN",
    "mode": "REFLECT SYMMETRIC",
    "algorithm": "DEFAULT PHILOX THREEFRY",
    "reduce_function": "UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY",
    "comparison_direction": "EQ NE GE GT LE LT",
    "compare_type": "NOTYPE FLOAT FLOAT_TOTAL_ORDER SIGNED UNSIGNED",
}
"""By an option's name, the members of its enum, each at its code."""

# For the operators that have options: the union that holds their table, its tag there, and its fields.
_TABLES = {
    "CONV_2D": (1, 1,
        "padding:b stride_w:i stride_h:i fused_activation_function:b dilation_w_factor:i=1 dilation_h_factor:i=1 "
        "quantized_bias_type:b"),
    "DEPTHWISE_CONV_2D": (1, 2,
        "padding:b stride_w:i stride_h:i depth_multiplier:i fused_activation_function:b dilation_w_factor:i=1 "
        "dilation_h_factor:i=1"),
    "CONCAT_EMBEDDINGS": (1, 3, "num_channels:i num_columns_per_channel:[i] embedding_dim_per_channel:[i]"),
    "LSH_PROJECTION": (1, 4, "type:b"),
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": (1, 5,
        "padding:b stride_w:i stride_h:i filter_width:i filter_height:i fused_activation_function:b"),
    "SVDF": (1, 6, "rank:i fused_activation_function:b asymmetric_quantize_inputs:?"),
    "RNN": (1, 7, "fused_activation_function:b asymmetric_quantize_inputs:?"),
    "FULLY_CONNECTED": (1, 8,
        "fused_activation_function:b weights_format:b keep_num_dims:? asymmetric_quantize_inputs:? "
        "quantized_bias_type:b quant_spec:y"),
    "SOFTMAX": (1, 9, "beta:f"),
    "CONCATENATION": (1, 10, "axis:i fused_activation_function:b"),
    "ADD": (1, 11, "fused_activation_function:b pot_scale_int16:?=1"),
    "L2_NORMALIZATION": (1, 12, "fused_activation_function:b"),
    "LOCAL_RESPONSE_NORMALIZATION": (1, 13, "radius:i bias:f alpha:f beta:f"),
    "LSTM": (1, 14, "fused_activation_function:b cell_clip:f proj_clip:f kernel_type:b asymmetric_quantize_inputs:?"),
    "RESIZE_BILINEAR": (1, 15, "- - align_corners:? half_pixel_centers:?"),
    "CALL": (1, 16, "subgraph:I"),
    "RESHAPE": (1, 17, "new_shape:[i]"),
    "SKIP_GRAM": (1, 18, "ngram_size:i max_skip_size:i include_all_ngrams:?"),
    "SPACE_TO_DEPTH": (1, 19, "block_size:i"),
    "EMBEDDING_LOOKUP_SPARSE": (1, 20, "combiner:b"),
    "MUL": (1, 21, "fused_activation_function:b"),
    "GATHER": (1, 23, "axis:i batch_dims:i"),
    "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL": (1, 27, "keep_dims:?"),
    "SUB": (1, 28, "fused_activation_function:b pot_scale_int16:?=1"),
    "DIV": (1, 29, "fused_activation_function:b"),
    "SQUEEZE": (1, 30, "squeeze_dims:[i]"),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (1, 31, "time_major:? fused_activation_function:b asymmetric_quantize_inputs:?"),
    "STRIDED_SLICE": (1, 32, "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?"),
    "SPLIT": (1, 35, "num_splits:i"),
    "CAST": (1, 37, "in_data_type:b out_data_type:b"),
    "ARG_MAX": (1, 40, "output_type:b"),
    "TRANSPOSE_CONV": (1, 49, "padding:b stride_w:i stride_h:i fused_activation_function:b quantized_bias_type:b"),
    "SPARSE_TO_DENSE": (1, 50, "validate_indices:?"),
    "SHAPE": (1, 55, "out_type:b"),
    "ARG_MIN": (1, 57, "output_type:b"),
    "FAKE_QUANT": (1, 58, "min:f max:f num_bits:i narrow_range:?"),
    "PACK": (1, 59, "values_count:i axis:i"),
    "ONE_HOT": (1, 61, "axis:i"),
    "UNPACK": (1, 64, "num:i axis:i"),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (1, 69,
        "fused_activation_function:b cell_clip:f proj_clip:f merge_outputs:? time_major:?=1 "
        "asymmetric_quantize_inputs:?"),
    "BIDIRECTIONAL_SEQUENCE_RNN": (1, 70,
        "time_major:? fused_activation_function:b merge_outputs:? asymmetric_quantize_inputs:?"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (1, 71,
        "fused_activation_function:b cell_clip:f proj_clip:f time_major:? asymmetric_quantize_inputs:? "
        "diagonal_recurrent_tensors:?"),
    "RESIZE_NEAREST_NEIGHBOR": (1, 74, "align_corners:? half_pixel_centers:?"),
    "LEAKY_RELU": (1, 75, "alpha:f"),
    "MIRROR_PAD": (1, 77, "mode:b"),
    "SPLIT_V": (1, 79, "num_splits:i"),
    "UNIQUE": (1, 80, "idx_out_type:b=2"),
    "REVERSE_SEQUENCE": (1, 87, "seq_dim:i batch_dim:i"),
    "IF": (1, 92, "then_subgraph_index:i else_subgraph_index:i"),
    "WHILE": (1, 93, "cond_subgraph_index:i body_subgraph_index:i"),
    "DEPTH_TO_SPACE": (1, 94, "block_size:i"),
    "BATCH_MATMUL": (1, 101, "adj_x:? adj_y:? asymmetric_quantize_inputs:?"),
    "CUMSUM": (1, 102, "exclusive:? reverse:?"),
    "CALL_ONCE": (1, 103, "init_subgraph_index:i"),
    "CONV_3D CONV_3D_TRANSPOSE": (1, 106,
        "padding:b stride_d:i stride_w:i stride_h:i fused_activation_function:b dilation_d_factor:i=1 "
        "dilation_w_factor:i=1 dilation_h_factor:i=1"),
    "HASHTABLE": (1, 107, "table_id:i key_dtype:b value_dtype:b"),
    "VAR_HANDLE": (1, 111, "container:s shared_name:s"),
    "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL": (1, 114, "seed:q seed2:q"),
    "BUCKETIZE": (1, 115, "boundaries:[f]"),
    "GELU": (1, 116, "approximate:?"),
    "STABLEHLO_CONCATENATE": (2, 1, "dimension:q"),
    "STABLEHLO_BROADCAST_IN_DIM": (2, 2, "broadcast_dimensions:[q]"),
    "STABLEHLO_SLICE": (2, 3, "start_indices:[q] limit_indices:[q] strides:[q]"),
    "STABLEHLO_CONVOLUTION": (2, 4,
        "window_strides:[q] padding:[q] lhs_dilation:[q] rhs_dilation:[q] window_reversal:[?] "
        "input_batch_dimension:q input_feature_dimension:q input_spatial_dimensions:[q] "
        "kernel_input_feature_dimension:q kernel_output_feature_dimension:q kernel_spatial_dimensions:[q] "
        "output_batch_dimension:q output_feature_dimension:q output_spatial_dimensions:[q] feature_group_count:q "
        "batch_group_count:q precision_config:[I]"),
    "STABLEHLO_CUSTOM_CALL": (2, 5,
        "call_target_name:s has_side_effect:? backend_config:s api_version:i called_computations:[i] "
        "custom_attributes:y"),
    "STABLEHLO_REDUCE": (2, 6, "dimensions:[q] body_subgraph_index:i"),
    "STABLEHLO_SCATTER": (2, 7,
        "indices_are_sorted:? update_window_dims:[q] inserted_window_dims:[q] scatter_dims_to_operand_dims:[q] "
        "index_vector_dim:q unique_indices:? update_computation_subgraph_index:i"),
    "STABLEHLO_COMPARE": (2, 8, "comparison_direction:I compare_type:I"),
    "STABLEHLO_DYNAMIC_SLICE": (2, 9, "slice_sizes:[q]"),
    "STABLEHLO_PAD": (2, 10, "edge_padding_low:[q] edge_padding_high:[q] interior_padding:[q]"),
    "STABLEHLO_IOTA": (2, 11, "iota_dimension:q"),
    "STABLEHLO_DOT_GENERAL": (2, 12,
        "lhs_batching_dimensions:[q] rhs_batching_dimensions:[q] lhs_contracting_dimensions:[q] "
        "rhs_contracting_dimensions:[q] precision_config:[I]"),
    "STABLEHLO_REDUCE_WINDOW": (2, 13,
        "window_dimensions:[q] window_strides:[q] base_dilations:[q] window_dilations:[q] padding:[q] "
        "body_subgraph_index:i"),
    "STABLEHLO_SORT": (2, 14, "dimension:q is_stable:? comparator_subgraph_index:i"),
    "STABLEHLO_WHILE": (2, 15, "cond_subgraph_index:i body_subgraph_index:i"),
    "STABLEHLO_GATHER": (2, 16,
        "offset_dims:[q] collapsed_slice_dims:[q] start_index_map:[q] index_vector_dim:q slice_sizes:[q] "
        "indices_are_sorted:?"),
    "STABLEHLO_TRANSPOSE": (2, 17, "permutation:[q]"),
    "STABLEHLO_RNG_BIT_GENERATOR": (2, 19, "algorithm:b"),
    "REDUCE_WINDOW": (2, 20, "reduce_function:i"),
    "STABLEHLO_COMPOSITE": (2, 21,
        "name:s decomposition_subgraph_index:i composite_attributes:y composite_attributes_format:b version:i"),
    "STABLEHLO_CASE": (2, 23, "branch_subgraph_indices:[i]"),
}  # fmt: skip
OPTION_TABLES = {code: table for codes, table in _TABLES.items() for code in codes.split()}
