"""Documents drawn as VTK actors. No Qt, so the window and `render` draw the same picture."""
