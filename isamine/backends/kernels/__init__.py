"""Kernel templates: what a kernel computes, how it is judged, and how each kind of device does it."""
