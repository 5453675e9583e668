"""`report.json`: a record for each name of the manual, and what the build ran on."""

from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import Field

from isamine.knowledge import files
from isamine.knowledge.entries import Record
from isamine.knowledge.results import Audit, Result

PATH = Path("report.json")

Decision = Literal["approve", "question", "exclude"]


class Review(Record):
    """A person's decision on an instruction or on one of its forms. It never changes a verdict."""

    decision: Decision
    note: str = ""
    by: str = ""
    stale: str | None = None
    """How the semantics have changed since the decision was made, if they have."""


class Report(Record):
    format: Literal[1] = 1
    target: str
    manuals: tuple[str, ...]
    device: str
    toolchain: str
    model: str | None
    seed: int
    human_lines: int
    """The hand-written lines that serve this target: its target file, and the prompt if a model was asked."""
    names: int
    """All the names in the manuals. `--only` makes `instructions` fewer."""
    notices: tuple[str, ...] = ()
    """What the reader must know of the whole build, such as a missing device or an unreadable file."""
    audit: Audit | None = None
    """What `isamine audit` found of these semantics."""
    command: tuple[str, ...] = ()
    """The words of a command that builds the same, but for `--out` and `--only`."""
    reviews: dict[str, Review] = Field(default_factory=dict)
    """The decisions in `review.toml` that concern this build, by name or by `NAME@FORM`."""
    instructions: tuple[Result, ...]

    @property
    def totals(self) -> dict[str, int]:
        """Counts by verdict, the accepted being kept apart by their evidence."""
        kinds = Counter(
            f"accepted on {each.evidence}" if each.verdict == "accepted" else each.verdict for each in self.instructions
        )
        return dict(sorted(kinds.items()))

    @property
    def errata(self) -> list[Result]:
        return [each for each in self.instructions if each.manual == "contradicted"]


def write(out: Path, report: Report) -> None:
    files.write(out / PATH, report.model_dump_json(indent=1))


def read(out: Path) -> Report:
    return files.read(out / PATH, Report)
