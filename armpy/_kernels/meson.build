engine_modules = ['arena', 'calls', 'copies', 'engine', 'fast_paths', 'flatbuffer', 'guards', 'host', 'sizes', 'table']
engine_modules += ['operations', 'strings']
scalar_modules = ['combining', 'generators', 'ranking', 'scalars', 'trees']
vector_modules = ['tiles', 'convolution', 'depthwise', 'sparse', 'strips', 'winograd', 'dots', 'narrow', 'exact', 'fourier']
vector_modules += ['elementwise', 'formulas', 'movement', 'normalization', 'reductions', 'windows', 'cells', 'integer_cells']
vector_modules += ['accumulations', 'attention', 'rotary', 'detection', 'packing', 'blends', 'inner_products']

engine_args = openmp.found() ? ['-DWITH_OPENMP=1'] : ['-DWITH_OPENMP=0', '-Wno-unused-but-set-variable'] # the team's size
host_args = ['-DINSTRUCTION_SETS="' + ' '.join(set_names) + '"', '-DCOMPILER_NAME="@0@ @1@"'.format(cc.get_id(), cc.version())]
if get_option('posix')
  engine_args += '-DSYSTEM_POSIX'
  host_args += '-DSYSTEM_POSIX'
endif

# GCC vectorises a loop that chooses between floats only if no comparison can trap. The rest keeps so many loops small.
formula_args = ['-fno-trapping-math', '-fno-inline-functions']
formula_args += cc.get_id() == 'gcc' ? ['--param=max-completely-peel-times=4'] : []

signatures = []
foreach name : ['codes', 'combining', 'common', 'elementwise', 'fields', 'gemm', 'movement', 'rare', 'recurrent', 'reductions', 'transformers', 'windows']
  signatures += files('signatures' / name + '.py')
endforeach
py.install_sources(signatures, 'signatures/__init__.py', subdir: 'armpy/_kernels/signatures')

include_names = ['structs.pxi']
foreach name : scalar_modules + vector_modules
  include_names += name in ['packing', 'tiles'] ? [] : name + '.signatures.pxi'
endforeach
includes = custom_target(
  input: 'write_includes.py',
  output: include_names,
  depend_files: signatures,
  command: [py, '-B', '@INPUT@', '@OUTPUT@'],
)

modules = engine_modules + scalar_modules + vector_modules
sources = []
outputs = []
foreach name : modules
  sources += (name in vector_modules ? 'vector' / name : name) + '.pyx'
  outputs += name + '.c'
endforeach
translated = custom_target(input: sources, output: outputs, depfile: outputs[0] + '.dep', depends: includes, command: translate)

foreach number : range(modules.length())
  name = modules[number]
  source = translated[number]
  is_vector = name in vector_modules
  if not is_vector
    py.extension_module(
      name,
      source,
      c_args: [kernel_args, {'engine': engine_args, 'host': host_args}.get(name, [])],
      dependencies: name == 'engine' ? [simd_dep, openmp, dependency('threads')] : simd_dep,
      install: true,
      subdir: 'armpy/_kernels',
    )
  endif
  # A vector module is translated once and compiled for each instruction set, as NAME_SET.
  foreach set_name, flags : is_vector ? instruction_sets : {}
    py.extension_module(
      name + '_' + set_name,
      source,
      c_args: [kernel_args, unrolling, name in ['formulas', 'accumulations'] ? formula_args : [], flags, f'-DPyInit_@name@=PyInit_@name@_@set_name@'],
      dependencies: [simd_dep, cc.find_library('m')],
      install: true,
      subdir: 'armpy/_kernels',
    )
  endforeach
endforeach
