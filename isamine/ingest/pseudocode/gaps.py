"""Fills in the lines that an ellipsis stands for, where the lines around it leave no doubt."""

import re

_ELLIPSIS = re.compile(r"\s*(\.\s?\.\s?\.|…)\s*")
_NUMBER = re.compile(r"\b\d+\b")
_MAX_LINES = 512

_Line = tuple[tuple[str, ...], tuple[int, ...]]
"""The text between a line's numbers, and the numbers."""


def fill_gaps(text: str) -> str:
    """The text with each ellipsis replaced, on its own line, by the statements that it leaves out."""
    lines = text.split("\n")
    run: list[_Line] = []
    for number, line in enumerate(lines):
        if not _ELLIPSIS.fullmatch(line):
            run += [_split(line)] if line.strip() else []
        elif number + 1 < len(lines) and (missing := _between(run, _split(lines[number + 1]))) is not None:
            run += missing
            lines[number] = " ".join(map(_join, missing))
    return "\n".join(lines)


def _split(line: str) -> _Line:
    line = line.split("//")[0].strip()
    return tuple(_NUMBER.split(line)), tuple(int(digits[:20]) for digits in _NUMBER.findall(line))


def _join(line: _Line) -> str:
    return "".join(text + str(number) for text, number in zip(line[0], (*line[1], ""), strict=True))


def _between(before: list[_Line], after: _Line) -> list[_Line] | None:
    """Continues the lines with the shortest period whose arithmetic progression arrives exactly at `after`."""
    for period in range(1, len(before)):
        (shape, last), (earlier_shape, earlier) = before[-1], before[-1 - period]
        steps = [new - old for new, old in zip(last, earlier, strict=False)]
        if shape != earlier_shape or not any(steps):
            continue
        lines = before[-period:]
        while len(lines) < _MAX_LINES and len(lines[-period][1]) == len(steps):
            shape, numbers = lines[-period]
            line = shape, tuple(number + step for number, step in zip(numbers, steps, strict=True))
            if line == after:
                return lines[period:]
            lines.append(line)
    return None
