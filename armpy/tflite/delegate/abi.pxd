# LiteRT's classic delegate ABI. Its wheels ship no headers and export no symbols, so the layouts are declared here.
# Node and Context are prefixes. Tensor is whole, because a context holds an array of them.

from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef enum:
    OK = 0
    FAILED = 1
    ALLOWS_DYNAMIC_TENSORS = 1
    ARENA = 2

cdef struct IntArray:
    int size
    int data[1]  # as many as `size` says

cdef struct FloatArray:
    int size
    float data[1]

cdef struct AffineQuantization:
    FloatArray* scales
    IntArray* zero_points
    int axis

cdef struct BlockwiseQuantization:
    int scales_tensor
    int zero_points_tensor
    int block_size

cdef struct SparseLevel:
    int format
    int dense_size
    IntArray* segments
    IntArray* indices

cdef struct Sparsity:
    IntArray* traversal_order
    IntArray* block_map
    SparseLevel* levels
    int level_count

cdef struct TensorRecord:
    int type
    char* data
    IntArray* dims
    float scale
    int zero_point
    int allocation_type
    size_t bytes
    void* allocation
    const char* name
    void* delegate
    int buffer_handle
    uint8_t data_is_stale
    uint8_t is_variable
    int quantization_type
    void* quantization
    Sparsity* sparsity
    IntArray* dims_signature

cdef struct Node:
    IntArray* inputs
    IntArray* outputs
    IntArray* intermediates
    IntArray* temporaries
    void* user_data
    void* builtin_data
    const char* custom_data
    int custom_data_size

cdef struct Registration:
    void* (*init)(Context*, const DelegateParams*, size_t) noexcept nogil
    void (*free)(Context*, void*) noexcept nogil
    int (*prepare)(Context*, Node*) noexcept nogil
    int (*invoke)(Context*, Node*) noexcept nogil
    void* profiling_string
    int builtin_code
    const char* custom_name
    int version
    void* registration_external
    void* async_kernel
    uint64_t inplace_flags
    uint64_t future[8]  # it is passed by value and has grown before, so a later LiteRT finds zeros here

cdef struct Context:
    size_t tensor_count
    int (*GetExecutionPlan)(Context*, IntArray**) noexcept
    TensorRecord* tensors
    void* impl
    int (*ResizeTensor)(Context*, TensorRecord*, IntArray*) noexcept
    void (*ReportError)(Context*, const char*, ...) noexcept
    void* AddTensors
    int (*GetNodeAndRegistration)(Context*, int, Node**, Registration**) noexcept
    int (*ReplaceNodeSubsetsWithDelegateKernels)(Context*, Registration, const IntArray*, Delegate*) noexcept
    int recommended_threads
    void* unused[9]
    int (*PreviewDelegatePartitioning)(Context*, const IntArray*, DelegateParams**, int*) noexcept

cdef struct Delegate:
    void* data
    int (*Prepare)(Context*, Delegate*) noexcept nogil
    void* buffer_handle_callbacks[3]
    int64_t flags
    void* opaque_builder

cdef struct DelegateParams:
    Delegate* delegate
    IntArray* nodes
    IntArray* inputs
    IntArray* outputs
