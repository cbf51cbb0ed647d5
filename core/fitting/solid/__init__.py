"""Approximating a solid object by a union of ellipsoids."""
