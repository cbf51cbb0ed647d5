"""A training's data and progress, as plain values."""
