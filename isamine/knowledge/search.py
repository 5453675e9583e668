"""Ranks instructions and chapters for a query, by exact names, full text and embeddings together."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from typing import Literal

import faiss
import numpy as np

from isamine.knowledge.embeddings import Vectors, embed
from isamine.knowledge.entries import Chapter, Entry
from isamine.knowledge.index import name_words
from isamine.knowledge.queries import Query, parse_query
from isamine.knowledge.store import Store

W = dict(text=0.3, gloss=0.7, desc=0.4, mix=0.5, div=0.3, floor=0.75)
_CANDIDATES = 200


def search_names(store: Store, text: str, limit: int) -> list[str]:
    """The names that answer a query best, best first."""
    query = parse_query(text)
    found: dict[str, None] = {}
    for name in chain(_spelt(store, query), _described(store, query)):
        found[name] = None
        if len(found) >= limit:
            break
    return list(found)


def search_chapters(store: Store, text: str, limit: int) -> list[Chapter]:
    """The general chapters that answer a query best, best first."""
    query = parse_query(text)
    vectors = store.vectors("chapters")
    if not len(vectors):
        return []
    scores = _similarity(vectors, _meaning(store, query)) + _wording(store, "chapters", query, len(vectors))
    return [store.chapter(int(number)) for number in np.argsort(-scores, kind="stable")[:limit]]


def _spelt(store: Store, query: Query) -> list[str]:
    """The names that the query spells: whole, as a glob, or in part. A plain word in a sentence is no name."""
    names = store.names()
    typed = query.text.lower()
    if " " in typed:
        identifiers = {word for word in re.findall(r"\w[\w.]*\w", typed) if re.search(r"[_.]", word)}
        return [name for name in names if name.lower() in identifiers]
    exact = sorted((name for name in names if name.lower() == typed), key=lambda name: name != query.text)
    if "*" in typed:
        return [name for name in names if fnmatchcase(name.lower(), typed)]
    piece = re.compile(rf"(?<![a-z0-9]){re.escape(typed.strip('_'))}(?![a-z0-9])")
    return exact + sorted((name for name in names if piece.search(name.lower())), key=len)


def _described(store: Store, query: Query) -> Iterator[str]:
    """The best name of each entry in turn, and then the entries' other names."""
    gists = store.vectors("gists")
    meaning = _meaning(store, query)
    scores = (1 - W["desc"]) * _similarity(gists, meaning) + W["desc"] * _similarity(store.vectors(), meaning)
    scores += _wording(store, "entries", query, len(gists))
    others: list[str] = []
    for number in _varied(scores, gists):
        best, *rest = _by_fit(store.entry(number), query)
        others += rest
        yield best
    yield from others


def _meaning(store: Store, query: Query) -> Vectors:
    plain, glossed = embed([query.text, ", ".join([query.text, *query.glosses])], store.fact("model"))
    return np.asarray((1 - W["mix"]) * plain + W["mix"] * glossed, dtype=np.float32)


def _similarity(vectors: Vectors, meaning: Vectors) -> Vectors:
    """The cosine of each record with the query."""
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    cosines, numbers = index.search(meaning[np.newaxis], len(vectors))
    return np.asarray(cosines[0][np.argsort(numbers[0])])


def _wording(store: Store, records: Literal["entries", "chapters"], query: Query, count: int) -> Vectors:
    """The full-text score of each record, on the scale of a cosine."""
    scores = np.zeros(count, dtype=np.float32)
    for phrases, weight in ((query.words, 1.0), (query.glosses, W["gloss"])):
        for number, score in store.matches(records, phrases).items():
            scores[number] += weight * score
    return W["text"] * scores / max(float(scores.max()), 1e-9)


def _varied(scores: Vectors, gists: Vectors) -> Iterator[int]:
    """Entries by score, but one that says nearly what an earlier one said is held back a little.

    Otherwise the first screen would be one instruction in each of its widths.
    """
    order = np.argsort(-scores, kind="stable")
    best = order[:_CANDIDATES]
    left, repetition = scores[best], np.zeros(len(best))
    for _ in best:
        chosen = int(np.argmax(left - W["div"] * repetition))
        yield int(best[chosen])
        left[chosen] = -np.inf
        repetition += np.maximum(gists[best] @ gists[best[chosen]] - W["floor"], 0)
    yield from map(int, order[_CANDIDATES:])


def _by_fit(entry: Entry, query: Query) -> list[str]:
    """The names of one entry, those that share most with the query first."""
    wanted = set(name_words(" ".join((*query.words, *query.glosses))))
    return sorted(entry.names, key=lambda name: -len(wanted.intersection(name_words(name))))
