"""The kernels, as executions in the style of `GLPermute`. They know nothing of ONNX."""
