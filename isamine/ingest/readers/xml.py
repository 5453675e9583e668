"""Reads XML: a file of records gives entries, and a document gives blocks."""

from isamine.ingest.markup.document import blocks
from isamine.ingest.markup.records import find_records
from isamine.ingest.markup.tree import parse
from isamine.ingest.readers.decoding import decode
from isamine.knowledge.documents import Block
from isamine.knowledge.entries import Entry


def read(data: bytes, name: str) -> list[Entry] | list[Block]:
    root = parse(decode(data, name), name)
    return find_records(root, name) or blocks(root, name)
