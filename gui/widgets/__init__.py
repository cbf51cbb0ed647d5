"""Qt widgets that features share."""
