"""ONNX models. The only code that imports `onnx`."""
