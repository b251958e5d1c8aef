"""Linear algebra other than matrix multiplication."""
