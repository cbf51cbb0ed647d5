"""The parts of the Point cloud workspace that run jobs and edit its state."""
