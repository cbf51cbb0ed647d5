"""The interactive lessons on GLDL."""
