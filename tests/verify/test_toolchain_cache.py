"""What the cache remembers of the compiler's runs, and what it must not."""

from isamine.verify import c_types
from isamine.verify.toolchain import Compiler, Outcome

COMPILER = Compiler("x86_64-linux")


def test_only_new_items_reach_the_compiler(tmp_path):
    asked = []

    def lengths(words):
        asked.append(words)
        return [len(word) or None for word in words]

    assert COMPILER.remembered_each(lengths, ["a", "bb", ""], str(tmp_path)) == [1, 2, None]
    assert COMPILER.remembered_each(lengths, ["ccc", "bb", ""], str(tmp_path)) == [3, 2, None]
    assert asked == [["a", "bb", ""], ["ccc", ""]]


def test_types_follow_an_edit_of_a_header_that_the_prelude_names(tmp_path):
    header = tmp_path / "own.h"
    header.write_text("typedef int word;")
    assert c_types.measure(["word", "half"], f'#include "{header}"', COMPILER).keys() == {"word"}
    header.write_text("typedef long word; typedef short half;")
    found = c_types.measure(["word", "half"], f'#include "{header}"', COMPILER)
    assert {name: type.size for name, type in found.items()} == {"word": 8, "half": 2}


def test_a_run_that_failed_is_tried_again(tmp_path, monkeypatch):
    source = f"int answer = 42; // {tmp_path}"
    with monkeypatch.context() as patch:
        patch.setattr(Compiler, "run", lambda *_: Outcome("", {}, "the toolchain ended with status -9"))
        assert COMPILER.listing(source, "-E").failure
    assert "answer = 42" in COMPILER.listing(source, "-E").output
