project(
  'armpy',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
# A machine file may name another program, as CI's does to reuse one build's C.
stand_in = find_program('armpy_translate', required: false)
translate = [stand_in.found() ? stand_in : [py, files('tools/translate_cython.py')], '@INPUT@', '@OUTPUT@']
openmp = dependency('openmp', required: get_option('openmp').disable_auto_if(true))

simd = subproject('simd')
simd_dep = simd.get_variable('simd_dep')
wanted = get_option('instruction_sets')
instruction_sets = {}
best = {}
set_names = []  # built or not, from the most to the least preferred
foreach name, flags : simd.get_variable('emulated_sets') + simd.get_variable('instruction_sets')
  set_names = [name] + set_names
  if name in wanted or (name == 'portable' and wanted != ['best'])
    builds = true
  elif name in simd.get_variable('emulated_sets') or not cc.has_multi_arguments(flags)
    builds = false
  elif 'native' in wanted or 'best' in wanted
    probe = f'#define _GNU_SOURCE\n#include "simd/host.h"\nint main(void) { return !cpu_runs("@name@"); }'
    runs = cc.run(probe, dependencies: simd_dep, name: f'this CPU runs @name@').returncode() == 0
    builds = runs and 'native' in wanted
    best = runs ? {name: flags} : best
  else
    builds = 'all' in wanted
  endif
  if builds
    instruction_sets += {name: flags}
  endif
endforeach
instruction_sets += best
foreach name : wanted
  if name not in set_names + ['all', 'native', 'best']
    warning(f'@name@ is not an instruction set of this architecture. They are:', ', '.join(set_names))
  endif
endforeach

kernel_args = [
  '-fwrapv',
  '-fno-strict-aliasing',
  '-fno-math-errno',
] + cc.get_supported_arguments(
  '-Wno-psabi',
  '-Wno-unused-function',
  '-Wno-maybe-uninitialized',
)

# Tiles are inline functions with constant sizes, whose loops must be unrolled whole to stay in registers.
if cc.get_id() == 'gcc'
  unrolling = ['--param=max-completely-peel-times=32', '--param=max-completely-peeled-insns=8000']
  unrolling += ['--param=max-peel-branches=256']
  # On Arm, GCC's early scheduler moves a tile's products away from their loads, and then spills.
  unrolling += ['-fno-schedule-insns']
  unrolling += ['-fno-inline-functions-called-once']
  unrolling += ['-fno-unswitch-loops', '-fno-split-loops', '-fno-tree-loop-distribute-patterns']
else
  # Each tile stays a function of its own. Clang optimizes an inline function before its sizes are known, and a loop
  # that it has by then made a memmove, peeled or unswitched keeps its arrays in memory.
  unrolling = ['-finline-hint-functions']
  foreach option : ['unroll-threshold=4000', 'disable-loop-idiom-all', 'unroll-allow-peeling=0', 'unroll-runtime=0', 'unswitch-threshold=0']
    flags = ['-mllvm', '-' + option]
    unrolling += cc.has_multi_arguments(flags) ? flags : []
  endforeach
endif
unrolling += ['-DCYTHON_CLINE_IN_TRACEBACK=0']
# Below -O2 the inlined tiles would gain little speed, and take minutes and gigabytes to compile.
if get_option('optimization') not in ['0', 'g', '1']
  unrolling += ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
endif

# Python modules that planning spends much of its time in. A .pxd beside each declares its extension types.
compiled_python = custom_target(
  input: ['armpy/quantization.py', 'armpy/value.py'],
  output: ['quantization.c', 'value.c'],
  depfile: 'quantization.c.dep',
  command: translate,
)
py.extension_module('quantization', compiled_python[0], install: true, subdir: 'armpy')
py.extension_module('value', compiled_python[1], install: true, subdir: 'armpy')

subdir('armpy/_kernels')
subdir('armpy/tflite/delegate')

install_subdir(
  'armpy',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_kernels'],
  exclude_files: ['quantization.pxd', 'value.pxd', 'tflite/delegate/meson.build', 'tflite/delegate/_plugin.pyx', 'tflite/delegate/abi.pxd'],
)
py.install_sources('armpy/_kernels/__init__.py', 'armpy/_kernels/__init__.pyi', 'armpy/_kernels/fast_paths.pyi', 'armpy/_kernels/sizes.pyi', subdir: 'armpy/_kernels')
