"""`backend/kernels/kernels.json`, which lists a backend's kernels, and `tuned.json`, which keeps what tuning found."""

from collections import Counter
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


class KernelRequest(Record):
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


class Roofline(Record):
    """What the device was measured to reach in a second, for a kernel's kind of arithmetic and size of operands."""

    operations: float
    bytes: float


class KernelRecord(Record):
    name: str = Field(pattern=NAME)
    request: KernelRequest
    threads: int = 1
    verdict: Verdict
    """It is `unproposed` if the backend lacks an instruction or a template for it."""
    evidence: Evidence = "none"
    reason: str = ""
    tolerance: str = ""
    schedule: dict[str, int] = Field(default_factory=dict)
    files: tuple[str, ...] = ()
    depends_on: tuple[str, ...] | None = None
    """The generic operations whose patterns decide its code, where its platform can tell."""
    operations: int = 0
    bytes: int = 0
    seconds: float | None = None
    """Of one call. Only silicon is timed."""
    roof: Roofline | None = None
    peers: dict[str, float] = Field(default_factory=dict)
    """The seconds of other implementations, in the same run."""
    tuning: tuple[float, ...] = ()
    """The seconds of each schedule that was measured, in order."""

    def unmade(self, verdict: Verdict, reason: str) -> "KernelRecord":
        """Only what was asked for, so that the next build makes it again."""
        return KernelRecord(name=self.name, request=self.request, threads=self.threads, verdict=verdict, reason=reason)

    def outlasts(self, changed: set[str] | None) -> bool:
        """Whether its files still hold when these operations have other patterns. None stands for any change."""
        return (
            bool(self.files)
            and changed is not None
            and self.depends_on is not None
            and changed.isdisjoint(self.depends_on)
        )

    @property
    def share(self) -> float | None:
        """Its speed as a share of whichever of the device's limits it meets first."""
        if not (self.roof and self.seconds):
            return None
        return max(self.operations / self.roof.operations, self.bytes / self.roof.bytes) / self.seconds


class KernelList(Record):
    format: Literal[1] = 1
    device: str
    kernels: tuple[KernelRecord, ...]

    @property
    def files(self) -> set[str]:
        return {name for kernel in self.kernels for name in kernel.files}

    @property
    def notices(self) -> list[str]:
        """Sentences for the summary on the kernels that were not made."""
        if not self.kernels:
            return ["The backend has no kernels: this target's route has no default ones."]
        total = len(self.kernels)
        unmade = Counter(kernel.reason for kernel in self.kernels if not kernel.files)
        lines = []
        for reason, count in unmade.most_common(1):
            some = f"{unmade.total()} of {total} kernels were not made"
            lack = "The backend has no kernels" if unmade.total() == total else some
            lines.append(f"{lack}. For {count} of them the cause is: {reason}")
        rejected = [kernel.name for kernel in self.kernels if kernel.verdict == "rejected"]
        return lines + [f"Kernels that gave wrong results, and are left out: {', '.join(rejected)}."] * bool(rejected)


class Tuned(Record):
    device: str
    key: str
    """The template and the shape."""
    threads: int
    schedule: dict[str, int]
    measured: tuple[float, ...]

    @property
    def subject(self) -> tuple[str, str, int]:
        return self.device, self.key, self.threads


class Tunings(Record):
    format: Literal[1] = 1
    results: tuple[Tuned, ...] = ()

    def find(self, device: str, space: Space, threads: int) -> Tuned | None:
        """What tuning found for this device and shape, if the backend can still build it."""
        found = (tuned for tuned in self.results if tuned.subject == (device, space.key, threads))
        return next((tuned for tuned in found if space.holds(tuned.schedule)), None)

    def including(self, new: Tuned) -> "Tunings":
        return Tunings(results=(*(tuned for tuned in self.results if tuned.subject != new.subject), new))


def _read(path: Path, kind: type[files.R]) -> files.R | None:
    """A build does not replace these files, since they hold what the user added."""
    try:
        return files.read(path, kind) if path.exists() else None
    except InputError:
        files.refuse_newer(path, kind)
        raise InputError(f"{path} is damaged or cannot be read. Fix it, or delete it.") from None


def listing(folder: Path) -> KernelList | None:
    return _read(folder / LIST, KernelList)


def tunings(folder: Path) -> Tunings:
    return _read(folder / TUNED, Tunings) or Tunings()
