"""Passes that choose how weights and activations are stored."""
