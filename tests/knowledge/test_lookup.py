"""Listing, searching and showing what a store holds."""

import pytest

from isamine.errors import InputError
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Chapter, Entry, Findings, Passage, Timing
from isamine.knowledge.lookup import list_instructions, search, search_chapters, show
from isamine.knowledge.store import write_store

DESCRIPTIONS = {
    "K1": "Adds two vectors of unsigned 8-bit integers using saturation.",
    "K2": "Adds two vectors of 8-bit integers, ignoring overflow.",
    "K3": "Counts the number of bits that are set in each element.",
    "K4": "Suspends the processor until an interrupt arrives.",
    "K5": "Computes the reciprocal of each single-precision element.",
    "OR": "Computes the bitwise OR of two registers.",
}
ROUNDING = Chapter(title="Rounding", text="Ties go to the even neighbour.", source=Source("q.pdf", page=2))
HAZARDS = Chapter(title="Hazards", text="A result is not ready in the next cycle.", source=Source("q.pdf", page=3))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    def at(page):
        return Source("q.pdf", page=page)

    entries = [Entry(names=(name,), description=text, source=at(10)) for name, text in DESCRIPTIONS.items()]
    entries += [
        Entry(names=(f"turn.{bits}",), description=f"Rotates each {bits}-bit lane to the left.", source=at(20))
        for bits in (8, 16, 32, 64, 128, 256)
    ]
    entries += [
        Entry(names=("lim.min", "lim.max"), description="Gives an extreme of two numbers.", source=at(30)),
        Entry(
            names=("K2",),
            source=at(40),
            pseudocode=Passage(text="d = a + b", source=at(41)),
            chapters=(HAZARDS.source,),
        ),
    ]
    timings = (Timing(names=("K2",), latency="3", source=at(50)), Timing(names=("K3",), latency="9", source=at(50)))
    directory = tmp_path_factory.mktemp("store")
    write_store(directory, Findings(entries=tuple(entries), chapters=(ROUNDING, HAZARDS), timings=timings), {})
    return directory


def found(out, query, limit=10):
    return [instruction.name for instruction in search(out, query, limit)]


def test_each_name_is_listed_once_by_the_entry_that_has_its_pseudocode(out):
    listed = list_instructions(out)
    assert len(listed) == len({instruction.name for instruction in listed}) == 14
    record = listed[1].model_dump(mode="json")
    assert (record["name"], record["source"], record["pseudocode"]) == (
        "K2",
        {"file": "q.pdf", "page": 40},
        "d = a + b",
    )


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("k4", "K4"),
        ("or", "OR"),
        ("bitwise OR", "OR"),
        ("what does turn.64 do", "turn.64"),
        ("add bytes and clamp", "K1"),
        ("popcount", "K3"),
        ("put the CPU to sleep", "K4"),
        ("the larger of two numbers", "lim.max"),
    ],
)
def test_the_right_name_comes_first(out, query, name):
    assert found(out, query)[0] == name


def test_a_glob_gives_its_matches_and_nothing_else(out):
    assert found(out, "LIM.*") == ["lim.min", "lim.max"]


def test_every_name_is_reached_once_and_the_limit_holds(out):
    assert sorted(found(out, "anything at all", 100)) == sorted(record.name for record in list_instructions(out))
    assert len(found(out, "turn", 3)) == 3


@pytest.mark.parametrize("query", ['"', "a AND (", "NEAR(a b", "names: x -", "'; DROP TABLE names; --", "\0\udcff é"])
def test_a_query_is_only_text(out, query):
    assert len(found(out, query, 2)) == 2


@pytest.mark.parametrize(("query", "cause"), [(" ", "empty"), ("a " * 5000, "limit")])
def test_an_empty_or_endless_query_is_refused(out, query, cause):
    with pytest.raises(InputError, match=cause):
        search(out, query)


def test_chapters_are_searchable(out):
    assert search_chapters(out, "when can I use a value after computing it, pipeline delay", 1) == [HAZARDS]
    assert search_chapters(out, "how are halfway cases rounded", 1) == [ROUNDING]


def test_show_gathers_the_entries_timings_and_chapters_of_a_name(out):
    definition = show(out, "k2")
    assert [entry.source.page for entry in definition.entries] == [10, 40]
    assert ([timing.latency for timing in definition.timings], definition.chapters) == (["3"], (HAZARDS,))


def test_an_unknown_name_is_refused_with_the_nearest(out):
    with pytest.raises(InputError, match=r"no instruction lim\.mux\. Nearest: lim\.max"):
        show(out, "lim.mux")


def test_a_folder_that_holds_no_store_is_refused_and_left_empty(tmp_path):
    with pytest.raises(InputError, match="holds no ingested manual"):
        list_instructions(tmp_path)
    assert not any(tmp_path.iterdir())
