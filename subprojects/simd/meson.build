project('simd', 'c', license: 'MIT')

simd_dep = declare_dependency(include_directories: 'include')

# The one list of instruction sets, from the least to the most preferred, with the flags that select each.
avx2 = ['-mavx2', '-mfma', '-mf16c']
avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
instruction_sets = {'portable': ['-DSIMD_PORTABLE']} + {
  'x86_64': {
    'avx2': avx2,
    'avx512': avx512,
    'avxvnni': avx2 + ['-mavxvnni'],
    'avx512vnni': avx512 + ['-mavx512vnni'],
  },
  'aarch64': {
    'neon': [],
    'dotprod': ['-march=armv8.2-a+dotprod'],
    'i8mm': ['-march=armv8.2-a+dotprod+i8mm+bf16'],
  },
}.get(host_machine.cpu_family(), {})

# The shape of avx512vnni in portable code, to test the kernels at that width on any CPU.
# Full optimization of vectors that the CPU lacks takes minutes.
emulated_sets = {'emulated512': ['-DSIMD_PORTABLE', '-DSIMD_EMULATE_512', '-O1']}
