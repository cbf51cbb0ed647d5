"""Plain immutable values that the rest of the product passes around. They need NumPy alone."""
