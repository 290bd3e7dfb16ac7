"""What CpuAcc and GpuAcc share to compile a run of layers: lowering, strided views, buffers and packed weights."""
