"""Runs a compiled graph: partitions it, plans each partition for each shape, and replays the plans."""
