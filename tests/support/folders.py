"""Runs single stages of the pipeline on a folder that a test has put together by hand."""

from contextlib import suppress
from dataclasses import replace

from isamine import InputError, pipeline
from isamine.backends import export
from isamine.backends.backend import StoredBackend
from isamine.backends.isel import derivation, patterns
from isamine.backends.kernels import library, records
from isamine.builds import recipe
from isamine.builds.stored import Stored
from isamine.builds.workspace import opened
from isamine.knowledge import files, isa
from isamine.platform import platform_of


def derive(out, target, more=()):
    """Writes the patterns of the folder's `isa.json`."""
    earlier, mined = None, isa.read(out)
    with suppress(InputError):
        earlier = files.read(out / patterns.PATH, patterns.Patterns)
    derived = derivation.derive(platform_of(target), mined, Stored(out).timed, earlier, more=more)
    files.write(out / isa.PATH, mined.contents)
    files.write(out / patterns.PATH, derived.model_dump_json())
    return derived


def write_exports(out):
    for path, text in export.render(StoredBackend(out)).items():
        files.write(out / path, text)


def notices(out):
    return Stored(out).backend_notices


def make_kernels(out, defaults=True):
    made = library.make(StoredBackend(out), records.listing(out), defaults, seed=0)
    for name, contents in made.files.items():
        files.write(out / records.FOLDER / name, contents)
    files.write(out / records.LIST, made.listing.model_dump_json())


def store_tuning(out, tuned):
    files.write(out / records.TUNED, records.tunings(out).including(tuned).model_dump_json())


def publish(out, report, mined=None, manuals=()):
    """Publishes a build again with another report, and perhaps another instruction set."""
    with opened(out) as work:
        build = pipeline.apply_reviews(work, replace(work.stored.whole(), report=report))
        if mined:
            build = replace(build, mined=mined)
            backend = pipeline.derive_patterns(work, build, platform_of(recipe.target(out)))
            pipeline.export_backend(work, backend)
            build = pipeline.make_kernels(work, build, backend)
        return pipeline.publish(work, build, manuals)
