"""Changes to a graph that keep its results, for the optimizer and for backends."""
