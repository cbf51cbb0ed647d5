"""Plain values that every feature uses: documents, cameras, plots and palettes. No Qt or VTK."""
