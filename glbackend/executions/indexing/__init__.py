"""Executions that compute where each output element comes from: gathers, scatters, padding and generated tensors."""
