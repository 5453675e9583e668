"""Finds the layout that a manual repeats for each instruction, and with it the entries, chapters and timings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from isamine.ingest.layout.assembly import assemble
from isamine.ingest.layout.chapters import Chapters
from isamine.ingest.layout.deferrals import follow_deferrals
from isamine.ingest.layout.drafts import Draft
from isamine.ingest.layout.encodings import OpcodeTables
from isamine.ingest.layout.hints import Hints, Layout, matches, matches_file
from isamine.ingest.layout.labels import Labels
from isamine.ingest.layout.operations import one_for_each_name
from isamine.ingest.layout.outline import Outline
from isamine.ingest.layout.pages import arrange
from isamine.ingest.layout.rows import table_rows
from isamine.ingest.layout.sections import Sections
from isamine.ingest.layout.synopses import listed_syntax
from isamine.ingest.layout.terms import defined_terms
from isamine.ingest.layout.timings import timings
from isamine.knowledge.documents import Block
from isamine.knowledge.entries import Entry, Findings, Timing

__all__ = ["Hints", "find_entries"]

_WEIGHTS: dict[Layout, float] = {"sections": 1, "records": 0.9, "rows": 0.6, "terms": 0.55, "listings": 0.5}
"""A summary table or a listing repeats the names of the sections that define them, so it has to do much better."""
MINORITY = 0.25
"""A second layout counts only if it adds this share of new names. Fewer are summaries and stray mentions."""
RARE = 0.02
CHAPTER = 3
"""Sections are chapters, and no entries, if they list this many instructions of other names for each of their own."""
FEWEST = {"rows": 2, "listings": 4}


def find_entries(blocks: Sequence[Block], hints: Hints | None = None) -> Findings:
    """All that the blocks of one manual say."""
    hints = hints or Hints()
    pages = arrange(blocks)
    labels = Labels(pages.blocks, hints.labels)
    outline = Outline(pages.blocks, labels)
    tables = OpcodeTables(pages.blocks, outline)
    sections = Sections(pages.blocks, labels, outline, tables, hints)
    layouts: dict[Layout, list[Draft]] = {
        "sections": sections.under_headings(),
        "records": sections.under_labels(),
        "rows": _defining_rows(table_rows(pages.blocks, labels, outline), pages.blocks),
        "terms": defined_terms(pages.blocks, labels, outline),
        "listings": listed_syntax(pages.blocks, outline),
    }
    drafts = layouts[hints.layout] if hints.layout else _prevailing(layouts)
    published = [draft for draft in drafts if draft.source.file not in pages.strays]
    drafts = published if len(published) * 2 > len(drafts) else drafts
    follow_deferrals(drafts)
    unlabelled = sum(any(draft.blocks("operation")) for draft in drafts) * 2 < len(drafts)
    chapters = Chapters(pages.blocks, outline, drafts)
    rows = timings(pages.blocks, drafts)
    singles = [single for draft in drafts for single in one_for_each_name(draft)]
    entries = [assemble(draft, labels, tables, chapters, unlabelled=unlabelled) for draft in singles]
    entries = _with_listed(entries, rows, tables)
    return Findings(entries=_corrected(entries, hints), chapters=chapters.all(), timings=tuple(rows))


def _names(drafts: Sequence[Draft]) -> set[str]:
    return {name for draft in drafts for name in draft.names}


def _unless_quoted(drafts: list[Draft], sections: list[Draft]) -> list[Draft]:
    """Syntax that mostly stands inside sections belongs to those, unless they are far too few to account for it."""
    owners = {index: section for section in sections for index in section.span}
    loose = [draft for draft in drafts if draft.span.start not in owners]
    foreign = {
        name
        for draft in drafts
        if (owner := owners.get(draft.span.start))
        for name in draft.names
        if not any(stem in name.lower() for stem in _stems([owner]))
    }
    return drafts if len(loose) * 2 >= len(drafts) or len(foreign) >= CHAPTER * len(_names(sections)) else loose


def _prevailing(layouts: dict[Layout, list[Draft]]) -> list[Draft]:
    layouts = {
        layout: _unless_quoted(drafts, layouts["sections"]) if layout in ("terms", "listings") else drafts
        for layout, drafts in layouts.items()
    }
    ranked = sorted(layouts, key=lambda layout: -len({draft.names for draft in layouts[layout]}) * _WEIGHTS[layout])
    fuller = next(layout for layout in ranked if layout in ("sections", "records"))
    if ranked[0] == "rows" and len(_names(layouts[fuller])) >= MINORITY * len(_names(layouts["rows"])):
        # Rows may only sum up the sections, or add to them.
        ranked.sort(key=lambda layout: layout != fuller)
    chosen: list[Draft] = []
    for layout in ranked:
        new = _additions(layouts[layout], chosen) if chosen else layouts[layout]
        if len(_names(new)) >= max(FEWEST.get(layout, 1), MINORITY * len(_names(chosen))):
            chosen += new
    return sorted(chosen, key=lambda draft: draft.span.start)


def _defining_rows(drafts: list[Draft], blocks: Sequence[Block]) -> list[Draft]:
    """The commonest kind of table defines instructions. Other kinds may only add to it."""
    kinds: dict[tuple[str, ...], list[Draft]] = defaultdict(list)
    for draft in drafts:
        kinds[blocks[draft.span.start].rows[0]].append(draft)
    main = max(kinds.values(), key=len, default=[])
    others = [draft for kind in kinds.values() if kind is not main for draft in kind]
    return sorted(main + _additions(others, main), key=lambda draft: draft.span.start)


def _stems(drafts: Sequence[Draft]) -> set[str]:
    return {name.lower().partition(".")[0] for name in _names(drafts)}


def _spelling(name: str) -> tuple[bool, bool, bool]:
    return name.isupper(), name[0].isalpha(), "_" in name


def _additions(drafts: list[Draft], chosen: list[Draft]) -> list[Draft]:
    """The drafts of a second layout, but for tables that sum up others, and names that are spelt unlike theirs."""
    known = _stems(chosen)
    taken = {index for draft in chosen for index in draft.span}
    counts = Counter(map(_spelling, _names(chosen)))
    spellings = {spelling for spelling, count in counts.items() if count >= RARE * counts.total()}
    additions: list[Draft] = []
    for _, run in groupby(drafts, lambda draft: draft.span):
        group = list(run)
        new = [draft for draft in group if known.isdisjoint(_stems([draft]))]
        alike = [draft for draft in new if spellings.issuperset(map(_spelling, draft.names))]
        if taken.isdisjoint(group[0].span) and len({draft.names for draft in alike}) >= 0.8 * len(group):
            additions += alike
    return additions


def _with_listed(entries: list[Entry], rows: list[Timing], tables: OpcodeTables) -> list[Entry]:
    """A tuning guide or an opcode map describes nothing, yet its tables do say which instructions there are."""
    known = {name for entry in entries for name in entry.names}
    listed = {
        name: Entry(names=(name,), source=found[0].source, encodings=tuple(found))
        for name, found in tables.encodings.items()
    }
    for row in rows:
        for name in row.names:
            listed.setdefault(name, Entry(names=(name,), source=row.source))
    new = [entry for name, entry in listed.items() if name not in known]
    if len(new) > 20 * len(known):
        return list(listed.values())
    return entries + new if len(new) > 2 * len(known) else entries


def _corrected(entries: list[Entry], hints: Hints) -> tuple[Entry, ...]:
    preferred = {name for entry in entries if matches_file(entry.source.file, hints.prefer) for name in entry.names}
    kept = []
    for entry in entries:
        replaced = set() if matches_file(entry.source.file, hints.prefer) else preferred
        if names := tuple(name for name in entry.names if name not in replaced and not matches(name, hints.ignore)):
            kept.append(entry.model_copy(update={"names": names}))
    return tuple(kept)
