"""Passes that simplify a graph and bring it to a canonical form."""
