"""The kernels of a backend: the default set that a build makes, and any that the user adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from isamine.backends.backend import Backend
from isamine.backends.kernels.autotuner import Autotuner
from isamine.backends.kernels.kernel import TemplateKernel
from isamine.backends.kernels.maker import maker_of
from isamine.backends.kernels.records import KernelList, KernelRecord
from isamine.errors import InputError
from isamine.knowledge.rewriting import without_paths
from isamine.progress import Progress, silent

FAILED = "The stage 'kernels' failed."


@dataclass(frozen=True)
class KernelLibrary:
    listing: KernelList
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The contents of those that are new, by name."""
    error: Exception | None = None
    """The first exception. Each costs only one kernel."""


def make(
    backend: Backend,
    earlier: KernelList | None,
    defaults: bool,
    seed: int | None = None,
    progress: Progress = silent,
    changed: set[str] | None = None,
) -> KernelLibrary:
    """The kernels that were listed earlier, and perhaps the platform's default ones, from this backend.

    If only the `changed` operations have other patterns, a kernel that depends on none of them stays.
    """
    maker = backend.platform.kernels(backend)
    usual = maker.defaults if maker and defaults else {}
    wanted = {name: KernelRecord(name=name, request=request, verdict="unproposed") for name, request in usual.items()}
    wanted |= {listed.name: listed for listed in earlier.kernels} if earlier else {}
    wanted = {name: listed for name, listed in wanted.items() if not listed.outlasts(changed)}
    made, contents, errors = [], dict[str, bytes](), []
    for done, (name, listed) in enumerate(wanted.items()):
        progress("Making kernels", done, len(wanted))
        try:
            kernel = TemplateKernel(Autotuner(maker or maker_of(backend), listed.request, name, listed.threads, seed))
            contents |= kernel.keep()
            made.append(kernel.listed)
        except InputError as lacking:
            made.append(listed.unmade("unproposed", str(lacking)))
        except Exception as error:
            errors.append(error)
            made.append(listed.unmade("inconclusive", FAILED))
    progress("Making kernels", len(wanted), len(wanted))
    return KernelLibrary(joined(earlier, backend.patterns.device, made), contents, next(iter(errors), None))


def withdrawn(earlier: KernelList, reason: str) -> KernelLibrary:
    """Without any files."""
    return KernelLibrary(joined(None, earlier.device, [old.unmade("inconclusive", reason) for old in earlier.kernels]))


def joined(earlier: KernelList | None, device: str, made: Sequence[KernelRecord]) -> KernelList:
    """With new kernels in the place of any of the same names."""
    by_name = {kernel.name: kernel for kernel in (*(earlier.kernels if earlier else ()), *made)}
    return without_paths(KernelList(device=device, kernels=tuple(by_name.values())))
