"""Quantised operators.

Those that multiply matrices decompose to a MatMul or Conv of dequantised weights, which
compiler/precision/quantized_weights.py then replaces with one that dequantises as it loads.
"""
