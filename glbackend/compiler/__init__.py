"""The passes that optimise a graph, once for each model."""
