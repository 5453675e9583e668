"""The catalog of manuals, and the built-in target files."""
