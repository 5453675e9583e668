"""The files that a compiler engineer takes into MLIR or LLVM, written from the instructions and their patterns."""

import re
from collections.abc import Sequence
from pathlib import Path

from isamine.backends.backend import Backend
from isamine.backends.export import dialect, names, tablegen
from isamine.backends.export.registers import RegisterInfo
from isamine.backends.timing import printing
from isamine.knowledge.isa import Definition
from isamine.templates import environment

GROUPS = {
    "MLIR export": (Path("backend", "dialect.mlir"), Path("backend", "patterns.mlir")),
    "LLVM export": (Path("backend", "target.td"),),
    "backend's README": (Path("backend", "README.md"),),
}
"""The files that stand or fall together."""
PATHS = tuple(path for paths in GROUPS.values() for path in paths)
_ACTIVE = re.compile(r"[^ \w.,:;()@/+='%$-]", re.ASCII)


def _inert(text: object) -> str:
    """Text on one line that can neither end a comment or a string, nor be markup."""
    return _ACTIVE.sub("?", str(text))


def _written(definition: Definition) -> Definition:
    """Without the outputs that are there only to show that they stay as they were."""
    idle = {binding.operand for binding in definition.bindings if not binding.written}
    outputs = tuple(output for output in definition.outputs if output.name not in idle)
    return definition.model_copy(update={"outputs": outputs}) if idle else definition


def render(backend: Backend, paths: Sequence[Path] = PATHS) -> dict[Path, str]:
    """Works out only what these files need, so that a fault in one group does not cost another."""
    mined, patterns = backend.isa, backend.patterns
    templates = environment(__package__, indented=True)
    templates.filters["inert"] = _inert
    mined = mined.model_copy(update={"instructions": tuple(map(_written, mined.instructions))})
    public = patterns.model_copy(update={"patterns": tuple(p for p in patterns.patterns if not p.private)})
    spelled = names.unique(definition.key for definition in mined.instructions)
    prefix = names.identifier(f"isa {mined.target}")
    context: dict[str, object] = {
        "isa": mined,
        "patterns": patterns,
        "dialect": prefix,
        "definitions": {definition.key: definition for definition in mined.instructions},
    }
    if not set(GROUPS["MLIR export"]).isdisjoint(paths):
        rules = dialect.Rules(public, {key: f"{prefix}.{name}" for key, name in spelled.items()})
        context["rules"] = rules.every()
        context["operations"] = [rules.operation(form, spelled[form.key]) for form in mined.instructions]
    if not set(GROUPS["LLVM export"]).isdisjoint(paths):
        records = {key: f"I_{name.upper()}" for key, name in spelled.items()}
        registers = backend.platform.registers(mined, public) or RegisterInfo()
        schedule = backend.timing and (printing.SCHED_MODEL, printing.tablegen(backend.timing, records))
        context |= {"target": tablegen.TargetDefs(mined, public, records, registers), "schedule": schedule}
    return {path: templates.get_template(f"{path.name}.j2").render(context) for path in paths}
