"""Cut a network into stages, give each layer to a backend, and let the backends compile their share."""
