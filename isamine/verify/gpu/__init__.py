"""What the routes to a GPU are made of: its instructions' operands, their probes, and the reading of compiled code."""
