"""Ways to read the small manuals that these tests write."""

import pytest

from isamine.ingest.layout import find_entries
from isamine.ingest.readers import reader_for


@pytest.fixture
def find():
    """Finds the entries of one Markdown text, or of files given by name."""

    def find(manual, hints=None):
        files = {"manual.md": manual} if isinstance(manual, str) else manual
        blocks = [block for name, text in files.items() for block in reader_for(name).read(text.encode(), name)]
        return find_entries(blocks, hints)

    return find


@pytest.fixture
def entries(find):
    """The same, as a map from each name to its entry."""
    return lambda *arguments: {name: entry for entry in find(*arguments).entries for name in entry.names}
