"""The repeats of each part. They depend on no later part, and are named after the earlier ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged
from ....storage.curation.pieces import CutPiece, StepPiece
from ....storage.folder.contents import Array
from ....storage.hashing import fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ...compute.mapped_rows import Spread
from ...copies.counting import saved
from ...corpus.documents import Documents, StoredPart
from ...corpus.mapped import mapped_texts
from ..step import Tools
from .firsts import (
    RULE_VERSION,
    StoredFirsts,
    counted,
    find_firsts,
    in_batches,
    may_repeat,
    store_anchors,
)
from .guards import guards_of
from .passages import CUT, EMPTIED, REPEAT, Corpus, repeats_in
from .settings import TrimSettings
from .spacing import spans_of


class RepeatPiece(StepPiece):
    repeats = Array()  # of the type `REPEAT`, in order
    barred = Array()  # documents that have nothing left if any earlier one may be a holder


class Trimmed(NamedTuple):
    part: StoredPart
    key: str

    @property
    def proposed(self) -> RepeatPiece:
        """Some of its holders may yet be dropped."""
        return RepeatPiece.named(self.part.root, fingerprint("proposed", self.key))

    @property
    def settled(self) -> RepeatPiece:
        return RepeatPiece.named(self.part.root, fingerprint("settled", self.key))

    @property
    def cuts(self) -> CutPiece:
        return CutPiece.named(self.part.root, fingerprint("cuts", self.key))


class _Search(NamedTuple):
    documents: Documents
    settings: TrimSettings
    firsts: StoredFirsts
    barred: Path


_Find = Callable[[StoredPart, np.ndarray, Advance], np.ndarray]


def find_repeats(
    documents: Documents, settings: TrimSettings, tools: Tools
) -> tuple[list[Trimmed], list[str]]:
    """For each part, and the pieces that are worth keeping."""
    rule = fingerprint(RULE_VERSION, settings.min_words, settings.code, settings.code_headers)
    _, *keys = accumulate((part.name for part in documents.parts), fingerprint, initial=rule)
    parts = list(map(Trimmed, documents.parts, keys))
    with tools.timed("hash"):
        anchors = store_anchors(documents.parts, settings.min_words, tools.crew)
    if undecided := [p for p in parts if not (p.settled.is_intact() and p.cuts.is_intact())]:
        _decide(documents, parts, undecided, settings, tools)
    return parts, [*anchors, *(piece.name for one in parts for piece in (one.settled, one.cuts))]


def _decide(
    documents: Documents,
    parts: list[Trimmed],
    undecided: list[Trimmed],
    settings: TrimSettings,
    tools: Tools,
) -> None:
    crew, root, own = tools.crew, tools.job.root, [one.part for one in undecided]
    # Half, since what one stage frees is not all given back before the next.
    memory = tools.job.memory(len(documents), documents.longest) // 2
    with tools.timed("match"):
        firsts = find_firsts(documents.parts, own, settings.min_words, memory, crew)
    # Not a step for each part, since each must first find the text of every document.
    shards = min(crew.shards(), len(undecided))
    asked = {"over": [undecided[n::shards] for n in range(shards)], **counted(own)}
    with tools.timed("cut"):
        barred, waiting = np.zeros(len(documents), bool), {one.key for one in undecided}
        search = _Search(documents, settings, firsts, saved(root, barred[:0]))
        crew.each("cut", _propose, search, **asked)
        for one in parts:
            barred[(one.proposed if one.key in waiting else one.settled).barred] = True
        crew.each("settle", _settle, search._replace(barred=saved(root, barred)), **asked)
    for path in firsts:
        path.unlink()


def _propose(search: _Search, parts: Sequence[Trimmed], advance: Advance) -> None:
    shared, size = search.firsts.open().shared, search.settings.min_words
    with _finder(search) as (find, _):
        for one in parts:
            if one.proposed.is_intact():
                advance(one.part.documents)
                continue
            found = find(one.part, may_repeat(one.part, size, shared), advance)
            emptied = np.unique(found["document"][found["fate"] == EMPTIED])
            one.proposed.write(repeats=found, barred=emptied)


def _settle(search: _Search, parts: Sequence[Trimmed], advance: Advance) -> None:
    """Looks again where a holder would be dropped. That can only cut less, so once is enough."""
    barred = map_array(search.barred)
    with _finder(search) as (find, texts):
        for one in parts:
            part, found, again = one.part, one.proposed.repeats, np.zeros(one.part.documents, bool)
            again[found["document"][barred[found["holder"]]] - part.first] = True
            found = np.r_[found[~again[found["document"] - part.first]], find(part, again, advance)]
            found = found[np.argsort(found["document"], kind="stable")]
            documents, starts, stops = spans_of(texts, found[found["fate"] == CUT]).T.copy()
            one.cuts.write(rows=documents - part.first, starts=starts, stops=stops)
            one.settled.write(repeats=found, barred=one.proposed.barred)


@contextmanager
def _finder(search: _Search) -> Iterator[tuple[_Find, Spread]]:
    settings, longest = search.settings, search.documents.longest

    def work(batch: pa.RecordBatch, documents: np.ndarray) -> np.ndarray:
        own, are_joined = as_ragged(batch["text"]), batch["is_joined"].to_numpy(False)
        guards = guards_of(own, are_joined, settings.code, settings.code_headers)
        return repeats_in(own, documents, guards, corpus, longest)

    def find(part: StoredPart, wanted: np.ndarray, advance: Advance) -> np.ndarray:
        return np.concatenate([np.empty(0, REPEAT), *in_batches(part, wanted, work, advance)])

    with mapped_texts(search.documents.parts, packed=False) as texts:
        corpus = Corpus(texts, search.firsts.open(), map_array(search.barred), settings.min_words)
        yield find, texts
