"""Takes this machine's paths out of text that people will share."""

import os
import re

_START = re.compile(
    r"""(?:^|(?<=[\s"'`=,;(\[<@])|(?<=[^/]:)|(?<=-[A-Za-z])|(?<=-isystem)|(?<=-iquote)|(?<=file://))/(?=[^\s/])"""
)
"""A slash that begins a word or the value of an option."""
_SYSTEM = ("/dev/", "/proc/", "/sys/")
"""The same on every machine, and what a message on a missing device must name."""
_LONGEST = 4096


def scrubbed(text: str) -> str:
    """The text with each absolute path cut down to its last part, as `/home/ann/chip/sim.h` to `sim.h`.

    Only folders that exist are cut. That tells a path from a division, and finds the end of one that holds spaces.
    """
    if "/" not in text:
        return text
    pieces, position = [], 0
    while found := _START.search(text, position):
        start = found.start()
        length = _folders(text[start : start + _LONGEST].partition("\n")[0])
        pieces.append(text[position : start if length else start + 1])
        position = start + (length or 1)
    return "".join(pieces) + text[position:]


def _folders(text: str) -> int:
    """The length of the longest start of the text that is a folder and its slash."""
    length = 0
    while not text.startswith(_SYSTEM) and (end := text.find("/", length + 1)) > 0 and os.path.isdir(text[:end]):  # noqa: PTH112
        length = end + 1
    return length
