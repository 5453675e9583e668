"""Plays the part of hip-python in tests. See hip.py."""
