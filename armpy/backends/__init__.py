"""The plug-in interface and the registry are the modules here. The built-in backends are `ref`, `cpu` and `opencl`."""
