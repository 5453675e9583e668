"""Probes, test inputs and verdicts."""
