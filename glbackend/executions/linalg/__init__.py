"""Linear algebra beyond a single matrix product."""
