"""Prefix scans, and the stream compaction that uses them."""
