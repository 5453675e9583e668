"""Keeps `backend/kernels/`: the default set that a build makes, and any that the user adds."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from isamine.backends.compiler import patterns
from isamine.backends.kernels import makers, records, timing
from isamine.backends.kernels.records import FOLDER, Listed, Listing, Tuned
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.progress import Progress, silent
from isamine.synthesis.kernels import peers
from isamine.synthesis.kernels.workshop import GLANCE, Draft, Workshop


def run(out: Path, skip: bool, seed: int | None = None, progress: Progress = silent) -> None:
    """Makes each kernel anew, from the backend as it now stands. With `skip`, only those that it lists."""
    earlier = records.listing(out)
    wanted = {each.name: (each.request, each.threads) for each in earlier.kernels} if earlier else {}
    if skip and not wanted:
        return
    maker = makers.find(out, known := patterns.read(out))
    if maker and not skip:
        wanted = {name: (request, 1) for name, request in maker.defaults.items()} | wanted
    made = []
    for done, (name, (request, threads)) in enumerate(wanted.items()):
        progress("Making kernels", done, len(wanted))
        try:
            shop = Workshop(maker or makers.needed(out), request, name, threads, seed)
            made.append(keep(out, shop, *chosen(out, shop)))
        except InputError as lacking:
            made.append(Listed(name=name, request=request, threads=threads, verdict="unproposed", reason=str(lacking)))
    progress("Making kernels", len(wanted), len(wanted))
    if made:
        enter(out, known.device, made)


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
    files.write(out / records.LIST, listing.model_dump_json(indent=1))
    for name, each in before.items():
        for stale in set(each.files) - set(after[name].files):
            (out / FOLDER / Path(stale).name).unlink(missing_ok=True)
