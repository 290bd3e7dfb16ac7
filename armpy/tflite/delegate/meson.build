source = custom_target(
  input: '_plugin.pyx',
  output: '_plugin.c',
  depfile: '_plugin.c.dep',
  command: translate,
)
py.extension_module(
  '_plugin',
  source,
  c_args: ['-O1', '-DCYTHON_CLINE_IN_TRACEBACK=0'],
  install: true,
  subdir: 'armpy/tflite/delegate',
)
