"""The GEMM kernels that matrix multiplication and convolution share."""
