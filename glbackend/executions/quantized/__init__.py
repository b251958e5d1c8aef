"""Quantisation kernels, and GEMMs that dequantise their weights as they load them."""
