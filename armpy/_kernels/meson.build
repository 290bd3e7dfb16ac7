baseline_modules = ['bands', 'calls', 'codes', 'detection', 'engine', 'host', 'integers', 'packing', 'ranking', 'scalars']
baseline_modules += ['copies', 'guards']
vector_modules = ['tiles', 'convolution', 'depthwise', 'sparse', 'strips', 'winograd', 'dots', 'nibbles', 'wide']
vector_modules += ['elementwise', 'movement', 'normalization', 'reductions', 'windows', 'cells', 'integer_cells', 'fourier']

engine_args = openmp.found() ? ['-DWITH_OPENMP=1'] : ['-DWITH_OPENMP=0', '-Wno-unused-but-set-variable'] # the team's size

foreach name : baseline_modules
  py.extension_module(
    name,
    cythonize.process(name + '.pyx'),
    c_args: [kernel_args, name == 'engine' ? engine_args : []],
    dependencies: name == 'engine' ? [simd_dep, openmp, dependency('threads')] : simd_dep,
    install: true,
    subdir: 'armpy/_kernels',
  )
endforeach

# Each vector module is translated once and compiled for each instruction set, as NAME_SET.
foreach name : vector_modules
  source = custom_target(
    input: 'vector' / name + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [cython, cython_args, '@INPUT@', '-o', '@OUTPUT@'],
  )
  foreach set_name, flags : instruction_sets
    py.extension_module(
      name + '_' + set_name,
      source,
      c_args: [kernel_args, unrolling, flags, f'-DPyInit_@name@=PyInit_@name@_@set_name@'],
      dependencies: [simd_dep, cc.find_library('m')],
      install: true,
      subdir: 'armpy/_kernels',
    )
  endforeach
endforeach
