"""The copies between held-out documents and all the rest, by the rule of `dedup`.

That job names one holder for each copy, and none that is a copy itself. So a chain of edits, or a
passage that two documents share, could still cross over. Here each side is asked of the other.
"""

from pathlib import Path
from typing import Any

import numpy as np

from ....storage.curation.pieces import StepPiece
from ....storage.folder.contents import Array
from ....storage.hashing import array_fingerprint, fingerprint
from ....storage.mapping import map_array
from ...compute.compiled import kernel
from ...compute.mapped_rows import Spread, zeros_within
from ...copies.choosing import _Decided, _is_copy, _least_votes, _Search, _take
from ...copies.counting import saved
from ...copies.finding import Copies
from ...copies.pairs import Compared, compared, rule_for
from ...copies.sharing import LISTED, PROBES, Sharing, link_documents
from ...corpus.job import TextJob
from ...job.crew import Crew

THRESHOLD = 0.8


class CrossingPiece(StepPiece):
    crossing = Array()  # marks the documents that must be on neither side


def find_crossing(job: TextJob, copies: Copies, held: np.ndarray, crew: Crew) -> CrossingPiece:
    """Those that are copies of a `held` one, and held ones that are copies of any that is left."""
    name = fingerprint("crossing", copies.decision.name, array_fingerprint(held))
    if not (piece := CrossingPiece.named(job.root, name)).is_intact():
        memory = job.memory(len(held), copies.documents.longest)
        sharing = link_documents(job.root, copies.grams, memory, crew)
        crew.one("hold-out", _store, copies, sharing, saved(job.root, held), memory, piece)
    return CrossingPiece(job.root, piece.name)


def _store(
    copies: Copies, sharing: Sharing, marks: Path, memory: int, piece: CrossingPiece
) -> None:
    order = np.argsort(copies.decision.turns).astype(np.int32)
    held, rest = order[map_array(marks)[order]], order[~map_array(marks)[order]]
    with compared(copies.documents.parts, copies.grams, sharing.counts, THRESHOLD) as corpus:
        crossing = _copies_among(rest, held, corpus, sharing, memory)
        crossing |= _copies_among(held, rest[~crossing[rest]], corpus, sharing, memory)
    piece.write(crossing=crossing)


def _copies_among(
    documents: np.ndarray, holders: np.ndarray, corpus: Compared, sharing: Sharing, memory: int
) -> np.ndarray:
    links, count, rule = sharing.links, len(corpus.twins), rule_for(corpus)
    mapped = [(one.links, one.offsets) for one in links]
    search = _Search(
        Spread.of(mapped),
        np.concatenate([one.probes for one in links]),
        np.concatenate([one.rare for one in links]),
        zeros_within(memory, links[0].root, links[0].cells, np.int32),
        np.zeros((count, 2), np.uint8),
        np.full(count, -1, np.int32),
        np.empty(2 * PROBES * LISTED, np.int32),
        _least_votes(THRESHOLD),
    )
    decided = _Decided(*(np.zeros(count, kind) for kind in (np.uint8, np.int32, float, bool)))
    _take(holders, 0, corpus, rule, search, None, decided)  # as another corpus, so all are listed
    _mark(documents, corpus, rule, search, decided)
    return decided.reasons > 0


@kernel
def _mark(
    documents: np.ndarray, corpus: Compared, rule: Any, search: _Search, out: _Decided
) -> None:
    for document in documents:
        twin = search.heads[corpus.twins[document]]
        out.reasons[document] = _is_copy(document, twin, corpus, rule, search, out)
