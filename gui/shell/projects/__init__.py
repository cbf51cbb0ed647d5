"""The `.spheroid` project: its file format, and opening and saving it."""
