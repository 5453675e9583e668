"""The command line: arguments, progress and exit codes.

A module here lists its commands in `COMMANDS`. A command imports its libraries only when it runs.
"""

import gc
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from isamine.cli.terminal import say
from isamine.errors import InputError, IsamineError

_FIRST = ("building", "manuals")
"""The modules whose commands lead the help."""

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for module in dict.fromkeys([*_FIRST, *(found.name for found in pkgutil.iter_modules(__path__))]):
    for command in getattr(import_module(f"{__name__}.{module}"), "COMMANDS", ()):
        # An operand of `eval`, `probe` or `run` may be negative, and so look like an option.
        settings = {"ignore_unknown_options": command.__name__ in ("eval_", "probe", "run")}
        gist = command.__doc__.partition(". ")[0].removesuffix(".")  # Left to itself, the list of commands cuts it.
        app.command(command.__name__.rstrip("_"), context_settings=settings, short_help=f"{gist}.")(command)


@app.callback(invoke_without_command=True)
def options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Turn a hardware vendor's manual into a verified draft compiler backend."""
    if version:
        from importlib import metadata

        say(f"isamine {metadata.version('isamine')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        say(context.get_help(), file=sys.stderr)
        raise typer.Exit(2)


def main() -> None:
    # A large build is a million small objects that live to the end. The default walks them all, time and again.
    gc.set_threshold(100_000)
    try:
        app(prog_name="isamine")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (IsamineError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        say(f"isamine: {' '.join(message.split())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
