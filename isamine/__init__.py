"""Turns a hardware vendor's manual into a verified draft compiler backend."""
