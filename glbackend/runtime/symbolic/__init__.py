"""Symbolic plans, each of which serves a class of shapes. docs/symbolic-plans.md describes the design."""
