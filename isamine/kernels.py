"""The Python API to the kernel templates."""

import os
from pathlib import Path

from isamine.backends.compiler import driver
from isamine.backends.kernels import makers
from isamine.knowledge import folder
from isamine.knowledge.files import Place
from isamine.progress import Progress, silent
from isamine.synthesis.kernels import asking, stage
from isamine.synthesis.kernels.asking import Filled, Operand
from isamine.synthesis.model import MODEL_VARIABLE, LanguageModel


def kernel(
    directory: Place,
    what: str,
    *operands: Operand,
    out: Place | None = None,
    name: str | None = None,
    threads: int = 1,
    tune: float = 0,
    model: str | LanguageModel | None = None,
    endpoint: str | None = None,
    keep: bool = False,
    progress: Progress = silent,
    **options: object,
) -> Filled:
    """Fills a template for operands of fixed shapes, checks the kernel on the device, and gives it as a callable.

    `what` is a template's name or an einsum string. An operand is a shape, a text such as `64x64xbf16`, or an array to
    take both from. `tune` is True, or the seconds, to search for a schedule, which is then stored in the folder.
    `out` is a file to write the kernel to, and `keep` adds it to the backend and the report. The other options are
    those of `isamine kernel`.
    """

    def adviser() -> LanguageModel | None:
        if not (model or endpoint or os.environ.get(MODEL_VARIABLE)):
            return None
        from isamine.synthesis.schedule import Effort, language_model

        return language_model(model, Effort(endpoint=endpoint), progress)

    asked, built = asking.request(what, operands, **options), Path(directory)
    maker = makers.needed(built)
    if out:
        driver.check_place(Path(out), maker.suffixes)
    made = asking.make(maker, asked, name, threads, tune, adviser, progress)
    if out:
        made.save(out)
    if keep:
        from isamine.reports import backend, publishing, report

        with folder.lock(built):
            publishing.check(built)
            earlier, stale = report.read(built), backend.notices(built)
            made.listed = stage.keep(built, made.shop, made.draft, made.listed)
            stage.enter(built, maker.device.name, [made.listed])
            publishing.publish(built, backend.renoticed(built, earlier, stale))
    return made
