"""Sets the manual's figures, LLVM's and the measured ones side by side."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from isamine.backends.timing.model import Comparison, Figures, TimingModel, Verdict
from isamine.knowledge.documents import Source
from isamine.synthesis.timing.documented import Claim
from isamine.verify.timing.clock import TOLERANCE
from isamine.verify.timing.dialect import Dialect

_LATENCY, _THROUGHPUT = 0.5, 1.2
"""The difference and the ratio up to which two figures agree."""


def installed_mca() -> Path | None:
    """The newest llvm-mca on the PATH. Only it can tell LLVM's figures, and nothing else needs it."""
    found = [path for folder in os.get_exec_path() for path in Path(folder).glob("llvm-mca*")]
    return max(found, key=lambda path: (len(path.name), path.name), default=None)


def llvm_figures(triple: str, dialect: Dialect, forms: Sequence[str]) -> dict[str, Figures]:
    if not (program := installed_mca()):
        return {}
    flags = ["-mcpu=native", "-iterations=1", "-all-views=0", "-instruction-info", "-json"]
    command = [str(program), f"-mtriple={triple}", *flags, "-skip-unsupported-instructions=any"]
    source = "".join(dialect.write(form, range(1, 7)) + "\n" for form in forms)
    try:
        done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=120, check=True)
        region = json.loads(done.stdout)["CodeRegions"][0]
        return {
            dialect.syntax.parse(line).form: Figures(latency=row["Latency"], throughput=round(row["RThroughput"], 3))
            for line, row in zip(region["Instructions"], region["InstructionInfoView"]["InstructionList"], strict=True)
        }
    except (OSError, subprocess.SubprocessError, ValueError, LookupError):
        return {}


def differ(one: Figures | None, other: Figures | None) -> bool:
    if one is None or other is None:
        return False
    if one.latency is not None and other.latency is not None and abs(one.latency - other.latency) > _LATENCY:
        return True
    rates = sorted(filter(None, (one.throughput, other.throughput)))
    return len(rates) == 2 and rates[1] > rates[0] * _THROUGHPUT


def comparisons(
    model: TimingModel, dialect: Dialect, sources: Mapping[str, Source], claims: Sequence[Claim]
) -> tuple[Comparison, ...]:
    """A row for each name that is one machine instruction, and for each claim about one. Disagreements come first."""
    single = {name: forms[0] for name, forms in model.names.items() if len(forms) == 1}
    llvm = llvm_figures(model.triple, dialect, sorted(set(single.values())))
    rows = []
    for name, form in single.items():
        costs, spread = model.classes[model.forms[form].member_of], model.forms[form].spread or 0
        measured = Figures(latency=costs.latency, throughput=costs.throughput)
        spellings = name.casefold(), form.split()[0]
        about = [claim for claim in claims if claim.name.casefold() in spellings and claim.figures != Figures()]
        # A table may have a row for each size or processor. One that holds is enough not to blame it.
        claim = min(about, key=lambda claim: differ(claim.figures, measured), default=None)
        refuted = differ(claim and claim.figures, measured)
        verdict: Verdict = "inconclusive" if spread > TOLERANCE else "rejected" if refuted else "accepted"
        rows.append(
            Comparison(
                name=name,
                form=form,
                source=claim.source if claim else sources.get(name),
                verdict=verdict,
                documented=claim.figures if claim else None,
                llvm=llvm.get(form),
                measured=measured,
                spread=spread,
                disagrees=spread <= TOLERANCE and (refuted or differ(llvm.get(form), measured)),
            )
        )
    return tuple(sorted(rows, key=lambda row: (row.verdict != "rejected", not row.disagrees, row.name)))
