"""The sensor workspace's widgets."""
