"""Turns the bytes of a manual's text file into text."""

from isamine import text
from isamine.errors import InputError


def decode(data: bytes, name: str, *, html: bool = False) -> str:
    """Raises InputError if the file says nothing."""
    decoded = text.decode(data, name, html=html)
    if not decoded.strip():
        raise InputError(f"{name} is empty")
    return decoded
