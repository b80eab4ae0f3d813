"""The copies between held-out documents and all the rest, by the rule of `dedup`.

That job names one holder for each copy, and none that is a copy itself. So a chain of edits, or a
passage that two documents share, could still cross over. Here each side is asked of the other.
"""

from pathlib import Path

import numpy as np

from ...storage.curation.pieces import StepPiece
from ...storage.folder.contents import Array
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.mapping import map_array
from ..corpus.job import TextJob
from ..job.crew import Crew
from .choosing import copies_among
from .counting import saved
from .finding import Copies
from .pairs import compared
from .sharing import Sharing, link_documents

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
        crossing = copies_among(rest, held, corpus, sharing, memory)
        crossing |= copies_among(held, rest[~crossing[rest]], corpus, sharing, memory)
    piece.write(crossing=crossing)
