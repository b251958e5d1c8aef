"""Symbolic integers: planning code runs on them once, and leaves the formulas and guards that serve other sizes."""
