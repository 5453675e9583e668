"""One driver for each runtime."""
