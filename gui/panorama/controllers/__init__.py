"""The panorama workspace's controllers. Each connects some panels and commands to the document."""
