"""The `.spheroid` project file: what each kind of document keeps in it. Nothing here knows Qt."""
