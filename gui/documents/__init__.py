"""What is open, and the edits to it. No Qt and no VTK."""
