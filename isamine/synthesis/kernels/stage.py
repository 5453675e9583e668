"""Keeps `backend/kernels/`: the default set that a build makes, and any that the user adds."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from isamine.backends.compiler import patterns
from isamine.backends.kernels import makers, records, timing
from isamine.backends.kernels.records import FOLDER, Listed, Listing, Tuned
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.knowledge.rewriting import without_paths
from isamine.progress import Progress, silent
from isamine.synthesis.kernels import peers
from isamine.synthesis.kernels.workshop import GLANCE, Draft, Workshop

_FAILED = "The stage 'kernels' failed."


def run(out: Path, skip: bool, seed: int | None = None, progress: Progress = silent) -> None:
    """Makes the kernels from the backend as it now stands. With `skip`, only those that it lists.

    An exception costs one kernel, and is raised when the others have been made.
    """
    earlier = records.listing(out)
    wanted = {each.name: (each.request, each.threads) for each in earlier.kernels} if earlier else {}
    if skip and not wanted:
        return
    try:
        maker = makers.find(out, known := patterns.read(out))
        if maker and not skip:
            wanted = {name: (request, 1) for name, request in maker.defaults.items()} | wanted
    except Exception:
        withdraw(out, _FAILED)
        raise
    made, errors = [], []
    for done, (name, (request, threads)) in enumerate(wanted.items()):
        progress("Making kernels", done, len(wanted))
        try:
            shop = Workshop(maker or makers.needed(out), request, name, threads, seed)
            made.append(keep(out, shop, *chosen(out, shop)))
        except InputError as lacking:
            made.append(Listed(name=name, request=request, threads=threads, verdict="unproposed", reason=str(lacking)))
        except Exception as error:
            errors.append(error)
            made.append(Listed(name=name, request=request, threads=threads, verdict="inconclusive", reason=_FAILED))
    progress("Making kernels", len(wanted), len(wanted))
    enter(out, known.device, made)
    if errors:
        raise errors[0]


def withdraw(out: Path, reason: str) -> None:
    """Takes away the kernels' files. What was asked for stays listed, so the next build makes it again."""
    if earlier := records.listing(out):
        left = [
            Listed(
                name=kernel.name, request=kernel.request, threads=kernel.threads, verdict="inconclusive", reason=reason
            )
            for kernel in earlier.kernels
        ]
        enter(out, earlier.device, left)


def is_owed(out: Path) -> bool:
    """Whether a listed kernel was left unmade by a fault, or has lost a file."""
    kernels = listing.kernels if (listing := records.listing(out)) else ()
    present = ((out / FOLDER / name).exists() for kernel in kernels for name in kernel.files)
    return any(kernel.verdict == "inconclusive" for kernel in kernels) or not all(present)


def notices(out: Path) -> list[str]:
    """Sentences for the summary on the kernels that were not made, if the stage ran."""
    listing = None
    with suppress(InputError):
        listing = records.listing(out)
    if listing is None:
        return []
    if not listing.kernels:
        return ["The backend has no kernels: this target's route has no default ones."]
    total = len(listing.kernels)
    unmade = Counter(kernel.reason for kernel in listing.kernels if not kernel.files)
    lines = []
    for reason, count in unmade.most_common(1):
        some = f"{unmade.total()} of {total} kernels were not made"
        lack = "The backend has no kernels" if unmade.total() == total else some
        lines.append(f"{lack}. For {count} of them the cause is: {reason}")
    rejected = [kernel.name for kernel in listing.kernels if kernel.verdict == "rejected"]
    return lines + [f"Kernels that gave wrong results, and are left out: {', '.join(rejected)}."] * bool(rejected)


def chosen(out: Path, shop: Workshop, tuned: Tuned | None = None) -> tuple[Draft, Listed]:
    """The kernel of a tuned or stored schedule, or else of the timing model's, and its verdict."""
    tuned = tuned or records.stored(out, shop.maker.device.name, shop.space, shop.threads)
    draft = shop.draft(tuned.schedule if tuned else shop.space.estimated())
    return draft, shop.judge(draft).model_copy(update={"tuning": tuned.measured if tuned else ()})


def timed(shop: Workshop, draft: Draft, listed: Listed) -> Listed:
    """With its time, those of NumPy and SciPy, and the device's limits, if it is accepted on silicon."""
    from threadpoolctl import threadpool_limits

    if listed.verdict != "accepted" or not (clock := shop.clock(draft)):
        return listed
    inputs = timing.aligned(shop.sample.cases[0][1])
    others = peers.calls(shop.request, shop.problem, inputs) if shop.maker.is_host else {}
    with threadpool_limits(shop.threads):
        own, *theirs = timing.least([clock, *map(timing.clock, others.values())], GLANCE)
    roof = shop.maker.roof(shop.problem, shop.threads)
    return listed.model_copy(update={"seconds": own, "roof": roof, "peers": dict(zip(others, theirs, strict=True))})


def keep(out: Path, shop: Workshop, draft: Draft, listed: Listed) -> Listed:
    """Puts a kernel's files into the backend, unless it failed."""
    if listed.verdict not in ("accepted", "untested"):
        return listed
    paths = [draft.path if draft.path.suffix == each else shop.write(draft.schedule, each) for each in shop.maker.kept]
    for each in shop.maker.offered:
        with suppress(InputError):
            paths.append(shop.write(draft.schedule, each))
    (out / FOLDER).mkdir(parents=True, exist_ok=True)
    for path in paths:
        place(path, out / FOLDER / path.name)
    return timed(shop, draft, listed).model_copy(update={"files": tuple(path.name for path in paths)})


def place(made: Path, path: Path) -> None:
    """In one step, so that a program that has the old library loaded goes on."""
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        shutil.copy(made, unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def enter(out: Path, device: str, made: Sequence[Listed]) -> None:
    """Lists kernels in the place of any of the same names, and removes the files that only those had."""
    earlier = records.listing(out)
    before = {each.name: each for each in earlier.kernels} if earlier else {}
    after = before | {each.name: each for each in made}
    listing = Listing(device=device, kernels=tuple(after.values()))
    files.write(out / records.LIST, without_paths(listing).model_dump_json(indent=1))
    for name, each in before.items():
        for stale in set(each.files) - set(after[name].files):
            (out / FOLDER / Path(stale).name).unlink(missing_ok=True)
