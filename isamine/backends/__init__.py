"""The files that a compiler takes from a build."""
