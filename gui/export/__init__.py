"""Exporting pictures of any workspace."""
