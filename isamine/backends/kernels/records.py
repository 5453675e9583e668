"""`backend/kernels/kernels.json`, which lists a backend's kernels, and `tuned.json`, which keeps what tuning found."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from isamine.backends.kernels.schedules import Space
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.knowledge.entries import Record
from isamine.knowledge.results import Evidence, Verdict

NAME = r"^[A-Za-z][A-Za-z0-9_]{0,99}$"
"""A kernel's name goes into code and into the names of files, and a folder may come from anyone."""
FOLDER = Path("backend", "kernels")
LIST = FOLDER / "kernels.json"
TUNED = FOLDER / "tuned.json"


class Request(Record):
    """What a user asks for."""

    what: str
    """A template's name or an einsum string."""
    operands: tuple[str, ...]
    """Each as `512x256xf32`. The type may be left out."""
    type: str = ""
    formula: str = ""
    epilogue: str = ""
    axes: tuple[int, ...] | None = None
    stride: int = Field(default=1, ge=1, le=1024)
    padding: int = Field(default=0, ge=0, le=1024)
    channels: Literal["last", "first"] = "last"
    causal: bool = False
    semiring: Literal["plus-times", "min-plus", "or-and"] = "plus-times"
    epsilon: float = Field(default=1e-5, ge=0, le=1)
    departures: bool = False
    """Whether a unit may be used that departs from IEEE arithmetic."""

    @property
    def options(self) -> dict[str, object]:
        return self.model_dump(exclude={"what", "operands"}, exclude_defaults=True)

    def __str__(self) -> str:
        return " ".join((self.what, *self.operands, *(f"{name}={value}" for name, value in self.options.items())))


class Roof(Record):
    """What the device was measured to reach, for a kernel's kind of arithmetic and the size of its operands."""

    operations: float
    """In a second."""
    bytes: float
    """In a second."""


class Listed(Record):
    name: str = Field(pattern=NAME)
    request: Request
    threads: int = 1
    verdict: Verdict
    """It is `unproposed` if the backend lacks an instruction or a template for it."""
    evidence: Evidence = "none"
    reason: str = ""
    tolerance: str = ""
    schedule: dict[str, int] = Field(default_factory=dict)
    files: tuple[str, ...] = ()
    operations: int = 0
    bytes: int = 0
    seconds: float | None = None
    """Of one call. Only silicon is timed."""
    roof: Roof | None = None
    peers: dict[str, float] = Field(default_factory=dict)
    """The seconds of other implementations, in the same run."""
    tuning: tuple[float, ...] = ()
    """The seconds of each schedule that was measured, in order."""

    @property
    def share(self) -> float | None:
        """Its speed as a share of whichever of the device's limits it meets first."""
        if not (self.roof and self.seconds):
            return None
        return max(self.operations / self.roof.operations, self.bytes / self.roof.bytes) / self.seconds


class Listing(Record):
    format: Literal[1] = 1
    device: str
    kernels: tuple[Listed, ...]


class Tuned(Record):
    device: str
    key: str
    """The template and the shape."""
    threads: int
    schedule: dict[str, int]
    measured: tuple[float, ...]


class Tunings(Record):
    format: Literal[1] = 1
    results: tuple[Tuned, ...] = ()


def _read(path: Path, kind: type[files.R]) -> files.R | None:
    """A build does not replace these files, since they hold what the user added."""
    try:
        return files.read(path, kind) if path.exists() else None
    except InputError:
        files.refuse_newer(path, kind)
        raise InputError(f"{path} is damaged or cannot be read. Mend it, or delete it.") from None


def listing(folder: Path) -> Listing | None:
    return _read(folder / LIST, Listing)


def tunings(folder: Path) -> Tunings:
    return _read(folder / TUNED, Tunings) or Tunings()


def stored(folder: Path, device: str, space: Space, threads: int) -> Tuned | None:
    """What tuning found for this device and shape, if the backend can still build it."""
    found = (
        each
        for each in tunings(folder).results
        if (each.device, each.key, each.threads) == (device, space.key, threads)
    )
    return next((each for each in found if space.holds(each.schedule)), None)


def store(folder: Path, tuned: Tuned) -> None:
    """The folder must be locked."""
    place = tuned.device, tuned.key, tuned.threads
    others = [each for each in tunings(folder).results if (each.device, each.key, each.threads) != place]
    files.write(folder / TUNED, Tunings(results=(*others, tuned)).model_dump_json(indent=1))
