"""Computation and files. No widgets, no rendering, no printing."""
