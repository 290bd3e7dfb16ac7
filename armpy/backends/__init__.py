"""The interface that every backend implements, and the built-in backends."""
