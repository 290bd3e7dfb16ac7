"""What writing a network in any format takes: a clean concrete graph, of layers that the format has."""
