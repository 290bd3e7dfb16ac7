"""Each layer's one definition: its descriptor, its shape and type rule, and its NumPy reference."""
