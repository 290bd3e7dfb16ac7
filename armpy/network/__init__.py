"""Networks as users build them, and the graph that the rest of armpy works on."""
