"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that build has written.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, or one of isamine's.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="A built-in name or the path of a target file.")]
Manuals = Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Replaces the default manual.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
