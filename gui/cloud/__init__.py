"""Fitting shapes to a point cloud."""
