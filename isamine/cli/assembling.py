"""The commands that use a build's mined encodings: `asm` and `disasm`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from isamine.cli.arguments import Directory
from isamine.errors import InputError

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
    from isamine.ingest.readers.decoding import decode

    name = "input" if file in (None, Path("-")) else str(file)
    try:
        data = file.read_bytes() if file and file != Path("-") else sys.stdin.buffer.read()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    return decode(data, name) if data else "", name


COMMANDS = (asm, disasm)
