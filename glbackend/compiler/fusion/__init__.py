"""Passes that merge nodes into one dispatch."""
