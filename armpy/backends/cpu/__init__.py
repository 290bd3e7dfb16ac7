"""CpuAcc: vectorised, threaded Cython kernels."""
