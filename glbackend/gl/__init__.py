"""The OpenGL layer: contexts, programs, memory, command lists and transfers. Only it uses moderngl and ctypes."""
