"""The parts of a C header that are a manual: its comments and its declarations."""
