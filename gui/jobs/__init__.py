"""Work that would stall the window, and the process that does it."""
