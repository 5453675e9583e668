"""The commands that use a build's mined encodings: `asm` and `disasm`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from isamine.cli.arguments import Directory
from isamine.text import read_text

File = Annotated[Path | None, typer.Argument(metavar="FILE", help="Standard input if left out.")]


def asm(directory: Directory, file: File = None) -> None:
    """Turn lines such as `NAME Field=1, Other=2` into instruction words, in hexadecimal."""
    from isamine.backends.assembler import Assembler

    words = Assembler(directory).assemble(*_read(file))
    sys.stdout.writelines(f"{word:#0{2 + -(-width // 4)}x}\n" for word, width in words)


def disasm(directory: Directory, file: File = None) -> None:
    """Turn hexadecimal instruction words into lines that `asm` reads."""
    from isamine.backends.assembler import Assembler

    sys.stdout.writelines(f"{line}\n" for line in Assembler(directory).disassemble(*_read(file)))


def _read(file: Path | None) -> tuple[str, str]:
    return (read_text(None), "input") if file in (None, Path("-")) else (read_text(file), str(file))


COMMANDS = (asm, disasm)
