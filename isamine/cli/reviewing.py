"""The commands for one who reads a build: `review`, `diff`, `export`, `schema` and `audit`."""

import gc
import json
import sys
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

import isamine
from isamine.cli.arguments import AsJson, Directory
from isamine.cli.terminal import progress_bars, say
from isamine.errors import InputError

if TYPE_CHECKING:
    from isamine.api.schema import Name
    from isamine.builds.report import Decision, Review
    from isamine.knowledge.machines import Side
    from isamine.reports.differences import Diff
    from isamine.reports.formats import Format

_SUFFIXES = {".csv": "csv", ".xml": "junit", ".md": "errata", ".html": "html", ".json": "json"}
_LINES_SHOWN = 12
_WIDEST = 400


def review(
    directory: Directory,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="A name, NAME@FORM or a glob.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="It has been read and found right.")] = False,
    question: Annotated[bool, typer.Option("--question", help="It needs another look.")] = False,
    exclude: Annotated[bool, typer.Option("--exclude", help="Keep it out of the backend.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Take the decision back.")] = False,
    side: Annotated[
        str | None, typer.Option(metavar="manual|simulator", help="In a dispute, whom compiled code believes.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
    by: Annotated[str | None, typer.Option(metavar="WHO", envvar="ISAMINE_REVIEWER", help="Who decided.")] = None,
    fail_on_stale: Annotated[bool, typer.Option("--fail-on-stale", help="Exit with 1 if a decision is stale.")] = False,
    as_json: AsJson = False,
) -> None:
    """Record a decision on instructions in DIR/review.toml. With no NAME, list the decisions."""
    flags: dict[Decision | None, bool] = {"approve": approve, "question": question, "exclude": exclude, None: clear}
    chosen = [decision for decision, given in flags.items() if given]
    chosen += ["approve"] if side and not chosen else []
    if names and len(chosen) != 1:
        raise InputError("Give one of --approve, --question, --exclude and --clear, or --side.")
    if not names and (chosen or note is not None):
        raise InputError("Name the instructions to decide on.")

    gc.disable()  # The process ends before its garbage matters.
    if names:
        found = isamine.review(directory, names, chosen[0], side=cast("Side | None", side), note=note, by=by)
    else:
        found = isamine.reviews(directory)
    if as_json:
        records = {key: review.model_dump(exclude=None if review.side else {"side"}) for key, review in found.items()}
        say(json.dumps(records))
    else:
        say(*(list(_reviews(found)) or ["Cleared." if clear else "No decisions yet."]))
    if fail_on_stale and any(review.stale for review in found.values()):
        raise typer.Exit(1)


def _reviews(reviews: Mapping[str, "Review"]) -> Iterator[str]:
    for key, review in reviews.items():
        side = f", on the {review.side}'s side" if review.side else ""
        yield " ".join(f"{review.decision} {key}{side}{f' (by {review.by})' if review.by else ''}".split())
        yield from (f"  | {line}" for line in review.note.splitlines())
        if review.stale:
            yield f"  stale: {review.stale}"


def diff(
    before: Annotated[Path, typer.Argument(metavar="A", help="The earlier build: a folder or its report.json.")],
    after: Annotated[Path, typer.Argument(metavar="B", help="The later one.")],
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the differences as a page.")] = None,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 if B is worse.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two builds by meaning, not by spelling."""
    _check_output(html)
    with progress_bars() as progress:
        found = isamine.diff(before, after, progress=progress)
    if html:
        _write(html, found.html())
    say(*([found.model_dump_json(ensure_ascii=True)] if as_json else _differences(found)))
    if fail_on_regression and found.regressions:
        raise typer.Exit(1)


def _differences(found: "Diff") -> Iterator[str]:
    for changed in found.instructions:
        yield " ".join(f"{changed.key} ({changed.source})".split())
        for change in changed.changes:
            yield f"  {change.title}{' (regression)' if change.regression else ''}"
            for sign, lines in (("-", change.before.splitlines()), ("+", change.after.splitlines())):
                for line in lines[:_LINES_SHOWN]:
                    yield f"    {sign} {line[:_WIDEST]}{'...' * (len(line) > _WIDEST)}"
                if len(lines) > _LINES_SHOWN:
                    yield f"    {sign} and {len(lines) - _LINES_SHOWN:,} more lines"
            if change.witness:
                yield textwrap.indent(changed.table(change.witness), "    ")
    respelt = f", and {found.respelt:,} more only in spelling" if found.respelt else ""
    yield f"{len(found.instructions):,} of {found.compared:,} differ{respelt}. Regressions: {found.regressions:,}"


def export(
    directory: Directory,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else it is printed.")] = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="csv, junit, errata, html or json. Else FILE's suffix decides.")
    ] = None,
    no_passages: Annotated[bool, typer.Option("--no-passages", help="Quote nothing of the manual.")] = False,
) -> None:
    """Write a build's report as CSV, JUnit XML, Markdown errata, or a page to share."""
    format = format or (_SUFFIXES.get(output.suffix.lower()) if output else None)
    if format is None:
        raise InputError(f"Give --format, or an --output that ends in one of {', '.join(_SUFFIXES)}.")

    _check_output(output)
    text = isamine.export(directory, cast("Format", format), passages=not no_passages)
    if output:
        _write(output, text)
    elif sys.stdout.isatty():
        say(text.replace("\r\n", "\n"))
    else:
        sys.stdout.buffer.write(text.encode())


def schema(name: Annotated[str, typer.Argument(metavar="NAME", help="report, isa, target, review or diff.")]) -> None:
    """Print the JSON Schema of one of isamine's files."""
    say(json.dumps(isamine.schema(cast("Name", name)), indent=1))


def _check_output(path: Path | None) -> None:
    from isamine.knowledge import folder

    if path and path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path and path.name in ("report.json", "review.toml", folder.STORE) and path.with_name(folder.STORE).exists():
        raise InputError(f"{path} is a build's own record. Name another file.")


def _write(path: Path, text: str) -> None:
    """In place, since the user may name a pipe or a device."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def audit(
    directory: Directory,
    mutants: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many wrong mutants to judge.")] = 2000,
    seed: Annotated[int, typer.Option(help="Chooses the mutants and their inputs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Mutate the accepted semantics, and count the wrong ones that the verifier would let through."""
    with progress_bars() as progress:
        found = isamine.audit(directory, mutants=mutants, seed=seed, progress=progress)
    if as_json:
        say(found.model_dump_json(ensure_ascii=True))
        return
    say(
        f"{found.total('survived'):,} of {found.wrong:,} wrong mutants of {found.instructions:,} terms survived.",
        f"Apart from those: {found.total('equivalent'):,} were proved equivalent, {found.total('undecided'):,} could "
        f"not be decided, and {found.total('disclosed'):,} differ only in a NaN, as their limits would say.",
        *(f"  {mutant.fate}: {mutant.name} ({mutant.kind})" for mutant in found.open[:20]),
    )


COMMANDS = (review, diff, export, schema, audit)
