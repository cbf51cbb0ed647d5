"""The icon, the style sheet and the built-in examples."""
