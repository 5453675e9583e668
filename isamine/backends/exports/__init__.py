"""The files that a compiler engineer takes into MLIR or LLVM, written from the instructions and their patterns."""

import re
from pathlib import Path

from isamine.backends.compiler.patterns import Patterns
from isamine.backends.exports import dialect, names, operands, tablegen
from isamine.backends.isa import Isa
from isamine.backends.timing.tablegen import sched_model
from isamine.knowledge import files
from isamine.templates import environment

PATHS = tuple(Path("backend", name) for name in ("dialect.mlir", "patterns.mlir", "target.td", "README.md"))


def _inert(text: object) -> str:
    """Text on one line that can neither end a comment or a string, nor be markup."""
    return re.sub(r"[^ \w.,:;()@/+='-]", "?", str(text), flags=re.ASCII)


def write(out: Path, mined: Isa, patterns: Patterns) -> None:
    templates = environment(__package__, indented=True)
    templates.filters["inert"] = _inert
    mined = mined.model_copy(update={"instructions": tuple(map(operands.written, mined.instructions))})
    public = patterns.model_copy(update={"patterns": tuple(each for each in patterns.patterns if not each.private)})
    spelled = names.unique(each.key for each in mined.instructions)
    prefix = names.identifier(f"isa {mined.target}")
    rules = dialect.Rules(public, {key: f"{prefix}.{name}" for key, name in spelled.items()})
    records = {key: f"I_{name.upper()}" for key, name in spelled.items()}
    context = {
        "isa": mined,
        "patterns": patterns,
        "dialect": prefix,
        "definitions": {each.key: each for each in mined.instructions},
        "rules": rules.every(),
        "operations": [dialect.operation(each, spelled[each.key], rules.types) for each in mined.instructions],
        "target": tablegen.Target(mined, public, records),
        "schedule": sched_model(out, records),
    }
    for path in PATHS:
        files.write(out / path, templates.get_template(f"{path.name}.j2").render(context))
