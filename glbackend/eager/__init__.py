"""Eager calls, the tracer and compiled functions: the implementation of `functional` and `GLBackend.compile`."""
