"""The point-cloud workspace's widgets."""
