py.extension_module(
  '_plugin',
  cythonize.process('_plugin.pyx'),
  c_args: ['-O1', '-DCYTHON_CLINE_IN_TRACEBACK=0'],
  install: true,
  subdir: 'armpy/tflite/delegate',
)
