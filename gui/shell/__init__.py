"""The main window, its open workspaces and their project. It finds the features through `registry`."""
