"""Helps a person to write a target file, to check it, and to offer semantics."""
