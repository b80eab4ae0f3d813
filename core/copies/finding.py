"""Finding a corpus's copies, and checking what was found."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...storage.curation.pieces import GramPiece, RecallPiece
from ...storage.errors import NearfieldError
from ...storage.hashing import fingerprint
from ...storage.progress import Advance
from ..compute.background import Background
from ..compute.threads import thread_count
from ..corpus.documents import Documents
from ..corpus.job import TextJob
from ..corpus.mapped import mapped_texts
from ..corpus.reading import ReadCorpus
from ..job.crew import Crew, even_parts
from .choosing import COPY, KEPT, Choice, Rule, choose
from .exact import exact_shares, shares_among
from .recall import count_missed

_BLOCK_CHARACTERS = 1 << 21
_CHARACTERS_FOR_A_PAIR = 256  # so that a block of tiny documents is bounded too


@dataclass(frozen=True)
class Copies(Choice):
    documents: Documents  # the corpus's own, and then those that it is checked against
    own: int
    unranked: int = 0

    @property
    def kept(self) -> np.ndarray:
        return self.decision.reasons[: self.own] == KEPT


def find_copies(
    job: TextJob,
    corpus: ReadCorpus,
    threshold: float,
    crew: Crew,
    ranks: np.ndarray | None = None,
    paraphrases: tuple[Path, float, str] | None = None,
) -> Copies:
    """`paraphrases` is a map of all the documents, the cosine that makes one, and its snapshot."""
    own, everything = corpus.documents, corpus.everything
    memory = job.memory(len(everything), everything.longest)
    rule = Rule(threshold, len(own), *(paraphrases or (None, None, None)))
    made = choose(everything.parts, rule, ranks, memory, crew)
    unranked = 0 if ranks is None else int(np.isnan(ranks[0]).sum())
    return Copies(
        made.grams, made.counts, made.decision, made.pieces, everything, len(own), unranked
    )


def check_copies(job: TextJob, threshold: float, copies: Copies, crew: Crew) -> RecallPiece:
    """Confirm every removal on the words, and measure how many were missed."""
    decision = copies.decision
    if not (piece := RecallPiece.named(job.root, fingerprint("recall", decision.name))).is_done():
        count = int((decision.reasons == COPY).sum())
        parts = even_parts(count, crew.shards())
        crew.each("confirm", _confirm, copies, threshold, over=parts, total=count, unit="copies")
        memory = job.memory(len(copies.documents), copies.documents.longest)
        sampled, missed = count_missed(
            copies.documents.parts, copies, copies.own, threshold, memory, crew
        )
        piece.write(sampled=sampled, missed=missed)
    return piece


def _confirm(copies: Copies, threshold: float, part: slice, advance: Advance) -> None:
    removed = np.flatnonzero(copies.decision.reasons == COPY)
    holders = copies.decision.matches[removed]
    order = np.argsort(holders, kind="stable")[part]
    removed, holders = removed[order], holders[order]

    def confirm(block: slice) -> None:
        shares = shares_among(texts, removed[block], holders[block])
        for document in removed[block][shares < threshold].tolist():
            raise NearfieldError(
                f"The words of {copies.documents.id_of(document)} do not bear out that it is a "
                "copy, as their hashes did. Nothing was published."
            )

    with mapped_texts(copies.documents.parts) as texts, Background(thread_count()) as pool:
        for block in pair_blocks(copies.grams, removed, holders):
            pool.run(confirm, block)
            advance(block.stop - block.start)


def pair_blocks(
    grams: Sequence[GramPiece], documents: np.ndarray, holders: np.ndarray
) -> list[slice]:
    """Runs of pairs whose texts are small enough to hold."""
    characters = np.concatenate([piece.characters for piece in grams])
    sizes = characters[documents] + characters[holders] * (np.diff(holders, prepend=-1) != 0)
    numbers = np.cumsum(sizes + _CHARACTERS_FOR_A_PAIR, dtype=np.int64) // _BLOCK_CHARACTERS
    edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(documents)]
    return [slice(*ends) for ends in pairwise(edges)]


def measured_shares(stored: Documents, documents: np.ndarray, holders: np.ndarray) -> np.ndarray:
    distinct, holder_of = np.unique(holders, return_inverse=True)
    return exact_shares(stored.compared(documents), stored.compared(distinct), holder_of)
