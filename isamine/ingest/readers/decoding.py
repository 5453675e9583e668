"""Turns the bytes of a text file into text."""

from bs4 import UnicodeDammit

from isamine.errors import InputError


def decode(data: bytes, name: str, *, html: bool = False) -> str:
    """The text, with no byte-order mark and with every line ended by a line feed."""
    text = UnicodeDammit(data, user_encodings=["utf-8"], is_html=html).unicode_markup if data else ""
    if not text or not text.strip():
        raise InputError(f"{name} is empty")
    if "\0" in text:
        raise InputError(f"{name} is not text")
    return text.replace("\r\n", "\n").replace("\r", "\n")
