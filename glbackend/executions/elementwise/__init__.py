"""Elementwise expressions: one function table serves single operators, fused chains and epilogues."""
