source = custom_target(
  input: '_plugin.pyx',
  output: '_plugin.c',
  depfile: '_plugin.c.dep',
  command: [cython, cython_args, '@INPUT@', '-o', '@OUTPUT@'],
)
py.extension_module(
  '_plugin',
  source,
  c_args: ['-O1', '-DCYTHON_CLINE_IN_TRACEBACK=0'],
  install: true,
  subdir: 'armpy/tflite/delegate',
)
