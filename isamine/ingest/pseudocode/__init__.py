"""Pseudocode: its grammar, its statement tree, and its execution into terms."""
