"""The C compiler and linker that ziglang ships, and the cache of what they make."""

import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from isamine import cache
from isamine.errors import IsamineError

K = TypeVar("K")
T = TypeVar("T")
TIME_LIMIT = 900
_INCLUDE = re.compile(r"(?:-I|-isystem|-iquote|-idirafter)(.*)")
_HEADERS = [f"{'*/' * depth}*.{suffix}" for depth in range(3) for suffix in ("h", "inc")]
"""Not the whole tree, since the folder may be a user's home."""


@lru_cache
def home() -> Path:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise IsamineError("The C toolchain is missing. Install it with: pip install ziglang")
    return Path(spec.origin).parent


def headers() -> Path:
    return home() / "lib" / "include"


def zig(*arguments: str | Path, source: str = "") -> subprocess.CompletedProcess[str]:
    try:
        command = [home() / "zig", *arguments]
        return subprocess.run(
            command, input=source, capture_output=True, encoding="utf-8", errors="replace", timeout=TIME_LIMIT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise IsamineError(f"The C toolchain could not be run: {error}") from error


@lru_cache
def version() -> str:
    return zig("clang", "--version").stdout.partition("\n")[0]


@dataclass(frozen=True)
class Outcome:
    """What one run of the compiler made of a source whose parts may be `marked`."""

    output: str
    errors: dict[str, str]
    """The first error of each part that has one."""
    failure: str | None
    """The first error of all, which may belong to no part."""


@dataclass(frozen=True)
class Compiler:
    """Clang for one target, with no C library."""

    triple: str
    flags: Sequence[str] = ()

    def clang(self, source: str, language: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        options = f"--target={self.triple}", "-fno-caret-diagnostics", "-fno-crash-diagnostics", *self.flags, *arguments
        return zig("clang", *options, "-x", language, "-", source=source)

    def run(self, source: str, *arguments: str | Path) -> Outcome:
        """Compiles C. The target's flags come after ours, so that they count."""
        ours = "-ffreestanding", "-nostdinc", "-isystem", str(headers()), "-ferror-limit=0", "-ffp-contract=off"
        done = Compiler(self.triple, (*ours, *self.flags)).clang(source, "c", *arguments)
        errors: dict[str, str] = {}
        for part, message in re.findall(r"^part (.*?):\d+:\d+: (?:fatal )?error: (.*)", done.stderr, re.MULTILINE):
            errors.setdefault(part, re.sub(r" \[-W.*", "", message))
        return Outcome(done.stdout, errors, first_error(done))

    def listing(self, source: str, *arguments: str) -> Outcome:
        """The same for a run that writes only to standard output. It is remembered unless it fails."""
        store, key = cache.Store[Outcome]("probes", cache.code_version()), self.key("listing", source, *arguments)
        if known := store.get(key):
            return known
        if not (outcome := self.run(source, *arguments)).failure:
            store.put(key, outcome)
        return outcome

    def run_parts(self, prelude: str, parts: Mapping[str, str], *arguments: str) -> Outcome:
        """Compiles the parts that have no error, and leaves out the rest."""
        outcome = self.run(f"{prelude}\n{marked(parts)}", *arguments)
        kept = {name: text for name, text in parts.items() if name not in outcome.errors}
        return outcome if len(kept) == len(parts) else self.run_parts(prelude, kept, *arguments)

    def link(self, source: str, image: Path, flags: Sequence[str], link_flags: Sequence[str]) -> Outcome:
        """Compiles C into an image in the cache, unless the cache has that already or knows the parts' errors."""
        refusals = cache.Store[dict[str, str]]("probes")
        errors = {} if cache.has(image) else refusals.get(image.name)
        if errors is not None:
            return Outcome("", errors, next(iter(errors.values()), None))
        with TemporaryDirectory(dir=image.parent) as scratch:
            code, made = Path(scratch, "probes.o"), Path(scratch, "made")
            outcome = self.run(source, *flags, "-c", "-o", code)
            failure = outcome.failure or first_error(zig("ld.lld", *link_flags, "-o", made, code))
            if outcome.errors:
                refusals.put(image.name, outcome.errors)
            elif not failure:
                cache.keep(made, image)
        return Outcome("", outcome.errors, failure)

    def digest(self, *contents: str) -> str:
        """Stands for these contents under this compiler, on any machine."""
        return cache.digest(version(), self.triple, tuple(self.flags), contents)

    def key(self, *contents: str) -> str:
        """Stands for these contents in the cache. It also changes with the user's own headers."""
        return self.digest(*contents, *included(self.flags, *contents))

    def remembered(self, make: Callable[[], T], *contents: str) -> T:
        """What `make` finds out about these contents with this compiler. It runs only if the cache does not know."""
        return cache.Store[T]("probes", cache.code_version()).remembered(self.key(*contents), make)

    def remembered_each(self, make: Callable[[list[K]], Iterable[T]], items: Sequence[K], *contents: str) -> list[T]:
        """The same for items that share a run of the compiler. `make` gets only those that no earlier run has had.

        An answer of None is not kept.
        """
        store, key = cache.Store[dict[str, T]]("probes", cache.code_version()), self.key("each", *contents)
        digests, known = [cache.digest(item) for item in items], (store.get(key) if items else None) or {}
        if new := {digest: item for digest, item in zip(digests, items, strict=True) if digest not in known}:
            known |= zip(new, make(list(new.values())), strict=True)
            store.put(key, {digest: answer for digest, answer in known.items() if answer is not None})
        return [known[digest] for digest in digests]

    def cached(self, *contents: str) -> Path:
        """Where the cache keeps the file that this compiler makes of these contents. Ask `cache.has`, not `exists`."""
        return cache.folder("probes") / self.key(*contents)


def marked(parts: Mapping[str, str]) -> str:
    """C in which an error names the part that has it."""
    return "\n".join(f'#line 1 "part {name}"\n{text}' for name, text in parts.items())


def included(flags: Sequence[str], *sources: str) -> list[str]:
    """A line for each header in the folders that the flags add, or that a source names. It changes with an edit."""
    pairs = zip(flags, (*flags[1:], ""), strict=False)
    folders = [found[1] or following for flag, following in pairs if (found := _INCLUDE.fullmatch(flag))]
    paths = [path for folder in folders for glob in _HEADERS for path in Path(folder).glob(glob)]
    paths += (Path(name) for source in sources for name in re.findall(r'include ?["<]([^"<>\n\0]{1,255})[">]', source))
    statuses = ((path, path.stat()) for path in paths if path.is_file())
    return sorted(f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in statuses)


def first_error(done: subprocess.CompletedProcess[str]) -> str | None:
    if done.returncode == 0:
        return None
    found = re.search(r"error: (.*)", done.stderr, re.IGNORECASE)
    return found[1] if found else f"the toolchain ended with status {done.returncode}"
