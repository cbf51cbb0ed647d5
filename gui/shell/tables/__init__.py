"""Text tables, which more than one feature can open, and the choice of their columns."""
