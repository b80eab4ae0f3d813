"""The account of `trim`: which documents stay, the list of cuts, and the figures."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ....storage.columns import string_column
from ....storage.ragged import Ragged
from ...corpus.documents import Documents
from ..step import Decision, Removals
from .examples import shown
from .finding import Trimmed
from .passages import CUT, EMPTIED, IN_CODE, IN_JOINED, NEAR_COPY

_REASONS = pa.array(["repeated passage", "nothing left"])  # by fate
_BLOCK_BYTES = 4 << 20
_REMOVED = pa.schema(
    dict.fromkeys(("document_id", "reason", "matched"), pa.string())
    | {"passages": pa.list_(pa.string())}
    | dict.fromkeys(("words", "start", "stop"), pa.int64())
    | {"file": pa.string(), "line": pa.int64()}
    | {"matched_file": pa.string(), "matched_line": pa.int64()}
)


def decision_of(
    documents: Documents, parts: Sequence[Trimmed], pieces: Sequence[str], size: int
) -> Decision:
    fates, passages, words, lost = np.full(len(documents), -1, np.int8), 0, 0, 0
    for found in (one.settled.repeats for one in parts):
        fates[found["document"]], cuts = found["fate"], found[found["fate"] <= EMPTIED]
        passages, words = passages + len(cuts), words + int(cuts["words"].sum())
        lost += int((cuts["stop"] - cuts["start"]).sum())
    counts = {"cut": CUT, "left_in_code": IN_CODE, "left_in_chats": IN_JOINED}
    counts |= {"near_copies": NEAR_COPY}
    share = lost / max(sum(int(part.sizes().sum()) for part in documents.parts), 1)
    return Decision(
        kept=fates != EMPTIED,
        cuts=[one.cuts.name for one in parts],
        removals=Removals(_REMOVED, partial(_removals, documents, parts)),
        pieces=pieces,
        figures={name: int((fates == fate).sum()) for name, fate in counts.items()}
        | {"passages": passages, "cut_words": words, "cut_share": share},
        shown=shown(documents, [one.settled for one in parts], size),
    )


def _removals(documents: Documents, parts: Sequence[Trimmed]) -> Iterator[pa.Table]:
    for one in parts:
        cuts = (found := one.settled.repeats)[found["fate"] <= EMPTIED]
        losers, rows = np.unique(cuts["document"], return_inverse=True)
        blocks = one.part.sizes()[losers - one.part.first].cumsum()[rows] // _BLOCK_BYTES
        for some in filter(len, np.split(cuts, np.flatnonzero(np.diff(blocks)) + 1)):
            yield _listed(documents, some)


def _listed(documents: Documents, cuts: np.ndarray) -> pa.Table:
    losers, rows = np.unique(cuts["document"], return_inverse=True)
    texts = documents.texts(losers)
    firsts = texts.offsets[rows]
    edges = np.c_[firsts + cuts["start"], firsts + cuts["stop"]]
    stretches = string_column(Ragged(texts.values, np.r_[0, edges.ravel()]))
    passages = stretches.take(np.arange(1, len(stretches), 2))
    inner = np.flatnonzero(texts.values & 0xC0 == 0x80)  # bytes that start no character
    starts, stops = (edges - inner.searchsorted(edges)).T - (firsts - inner.searchsorted(firsts))
    held = documents.described(cuts["holder"])
    return pa.table(
        documents.described(cuts["document"])
        | {"matched": held["document_id"], "matched_file": held["file"]}
        | {"matched_line": held["line"]}
        | {"reason": _REASONS.take(cuts["fate"]), "words": cuts["words"]}
        | {"passages": pa.ListArray.from_arrays(np.arange(len(cuts) + 1), passages)}
        | {"start": starts, "stop": stops}
    )
