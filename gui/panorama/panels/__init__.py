"""The panorama workspace's widgets."""
