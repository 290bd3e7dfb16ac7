"""Each kernel's parameters and operands, declared once.

Lowerings make instances of these classes. The build writes the kernels' structs and operand numbers from them, with
`write_includes.py`, so this package imports nothing else of armpy's and no NumPy.
"""
