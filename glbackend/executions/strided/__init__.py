"""Executions that read tensors through strides: copies, and the index arithmetic that broadcasting also uses."""
