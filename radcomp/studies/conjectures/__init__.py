"""Searches over settings and data: for a counterexample, for the least constant, and for the worst case."""
