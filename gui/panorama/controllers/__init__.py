"""The parts of the panorama workspace. Each connects some panels and commands to the document."""
