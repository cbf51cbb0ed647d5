"""Widgets: each shows part of a document, and issues edits."""
