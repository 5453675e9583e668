"""Finds the entries of a manual that gives each instruction a section, under a heading or a repeated label."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from isamine.ingest.layout.drafts import Draft, divide
from isamine.ingest.layout.encodings import states_encoding
from isamine.ingest.layout.hints import Hints, matches
from isamine.ingest.layout.labels import Labels, is_naming, key_of
from isamine.ingest.layout.names import Title, read_title
from isamine.ingest.layout.operations import pseudocode
from isamine.ingest.layout.outline import Outline
from isamine.ingest.layout.syntax import name_from_syntax
from isamine.knowledge.documents import Block

STRONG = 2.5
"""Evidence that makes an entry of a section that has no like."""
FAMILY = 3
_NO_ENTRIES = re.compile(r"^(?:table of )?contents$|^index$|^(?:revision|change) (?:history|log)$|\bexamples?$", re.I)


@dataclass(slots=True)
class _Candidate:
    index: int
    title: Title
    family: tuple[str, str]
    evidence: float = 0


@dataclass(frozen=True, slots=True)
class Sections:
    blocks: Sequence[Block]
    labels: Labels
    outline: Outline
    listed: Container[str]
    """The names that the manual's opcode tables hold."""
    hints: Hints

    def under_headings(self) -> list[Draft]:
        candidates = [
            _Candidate(index, title, (title.shape, block.style))
            for index, block in enumerate(self.blocks)
            if block.kind == "heading" and block.text and not self.labels.of(block)
            for title in [read_title(block.text, block.marked)]
        ]
        return self._choose(candidates)

    def under_labels(self) -> list[Draft]:
        """Records that have no heading each open with the same label, such as "Instruction"."""
        openings: dict[str, list[_Candidate]] = defaultdict(list)
        for index, block in enumerate(self.blocks):
            label = self.labels.of(block)
            if label and label.rest and (is_naming(label.text) or label.role == "syntax"):
                title = read_title(label.rest.text) if is_naming(label.text) else Title()
                openings[key_of(label.text)].append(_Candidate(index, title, (title.shape, "")))
        return self._choose(max(openings.values(), key=len, default=[]))

    def _choose(self, candidates: list[_Candidate]) -> list[Draft]:
        named = []
        for candidate, draft in zip(candidates, self._drafts(candidates), strict=True):
            if draft.names and not any(_NO_ENTRIES.search(title) for title in self.outline.trail(candidate.index)[-2:]):
                candidate.evidence = self._evidence(draft, candidate)
                named.append(candidate)
        accepted = {candidate.index for candidate in _accepted(named)}
        accepted |= {c.index for c in candidates if any(matches(name, self.hints.names) for name in c.title.names)}
        return [draft for draft in self._drafts([c for c in candidates if c.index in accepted]) if draft.names]

    def _drafts(self, candidates: list[_Candidate]) -> Iterator[Draft]:
        starts = [candidate.index for candidate in candidates]
        for candidate, limit in zip(candidates, [*starts[1:], len(self.blocks)], strict=False):
            start, opening = candidate.index, self.blocks[candidate.index]
            end = next((at for at in range(start + 1, limit) if self.outline.closes(start, at)), limit)
            heading = opening.kind == "heading"
            skip = heading or bool(candidate.title.names)
            title = " ".join(opening.text.split()) if heading else ", ".join(candidate.title.names)
            stretches = divide(self.blocks[start + skip : end], self.labels)
            draft = Draft(candidate.title.names, title, opening.source, stretches, range(start, end))
            draft.opcode = candidate.title.opcode
            name_from_syntax(draft)
            yield draft

    def _evidence(self, draft: Draft, candidate: _Candidate) -> float:
        """One point each for the things that only an instruction has: syntax, an operation and an encoding."""
        roles = {stretch.role for stretch in draft.stretches if stretch.label}
        if not draft.stretches:
            return 0
        syntax = bool(draft.syntax) or candidate.title.shape == "prototype"
        operation = 1 if "operation" in roles else 0.75 if pseudocode(draft, unlabelled=True) else 0
        listed = any(name in self.listed for name in draft.names)
        encoding = 1 if listed or "encoding" in roles or states_encoding(draft) else 0.5 * (draft.opcode is not None)
        context = 0.25 * self.outline.is_about_instructions(candidate.index)
        return syntax + operation + encoding + context + 0.25 * min(len(roles), 2)


def _accepted(candidates: list[_Candidate]) -> list[_Candidate]:
    """Headings of one shape stand or fall together, so a sparse entry is carried by its fuller neighbours."""
    families: dict[tuple[str, str], list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        families[candidate.family].append(candidate)
    if not families:
        return []
    main = max(families.values(), key=lambda family: sum(member.evidence**2 for member in family))
    usual = median([member.evidence for member in main if member.evidence] or [0])
    if usual < 1:
        # A manual with nothing but prose: only a long run of like headings, among instructions, will do.
        main = max(families.values(), key=lambda family: sum(member.evidence for member in family))
        distinct = [member for member in main if member.evidence and member.title.names]
        return distinct if len(distinct) >= FAMILY and fmean(m.evidence > 0 for m in main) > 0.5 else []
    bar = max(1, usual * 0.6)
    chosen = []
    for family in families.values():
        sound = [member.evidence >= bar for member in family]
        if family is main or (len(family) >= FAMILY and fmean(sound) >= 0.7 and family[0].title.names):
            chosen += [member for at, member in enumerate(family) if sound[at] or _is_carried(family, sound, at)]
        else:
            chosen += [member for member in family if member.evidence >= max(bar, min(STRONG, usual), 1.75)]
    return chosen


def _is_carried(family: list[_Candidate], sound: list[bool], at: int) -> bool:
    member = family[at]
    near = [index for index in range(max(0, at - 3), min(len(family), at + 4)) if index != at]
    close = [index for index in near if sound[index] and abs(family[index].index - member.index) < 100]
    return member.evidence >= 0.25 and bool(member.title.names) and len(close) * 2 >= len(near) > 0
