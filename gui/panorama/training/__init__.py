"""Training a detector on the open panoramas."""
