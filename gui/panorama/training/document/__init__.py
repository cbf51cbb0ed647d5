"""A training's data and progress, without Qt."""
