"""ONNX Runtime's contrib operators, which its optimisers and its quantiser write into model files.

Each is decomposed to standard operators, which the compiler's passes then fuse.
"""
