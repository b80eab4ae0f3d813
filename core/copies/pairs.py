"""The rule for one pair of documents."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numba import typeof, types

from ...storage.curation.pieces import CountPiece, GramPiece
from ..compute.bundles import Bundle
from ..compute.compiled import callback, kernel
from ..compute.helpers import helper
from ..compute.mapped_rows import Spread, row_of
from ..corpus.documents import StoredPart
from ..corpus.mapped import mapped_texts
from .counting import Counts
from .grams import contained
from .passages import NOTHING, own_text
from .stretches import Judge, Side

APART = -1  # the holder has too few of its grams. Any other verdict is that of `own_text`


class Compared(Bundle):
    """A corpus, as compiled code takes it."""

    texts: Spread
    grams: Spread
    twins: np.ndarray
    crowding: np.ndarray
    judge: Judge


@contextmanager
def compared(
    parts: Sequence[StoredPart], grams: Sequence[GramPiece], counts: CountPiece, threshold: float
) -> Iterator[Compared]:
    mapped = [(piece.grams, piece.offsets) for piece in grams]
    with mapped_texts(parts) as texts:
        judge = Judge.of(threshold, Counts.of(counts), int(texts.lengths.max()))
        yield Compared(texts, Spread.of(mapped), counts.twins, counts.crowding, judge)


@helper
def side(corpus: Compared, document: Any) -> Side:
    return Side(row_of(corpus.texts, document), row_of(corpus.grams, document))


def rule_for(corpus: Compared) -> Any:
    """`own_text`, compiled once. As a helper it would be compiled into each kernel that asks."""
    return _compiled_rule(typeof(corpus))


@cache
def _compiled_rule(corpus: Any) -> Any:
    text, grams = (types.Array(kind, 1, "C", readonly=True) for kind in (types.uint8, types.uint64))
    return callback(types.int64(corpus, types.int64, text, grams))(_own_text)


def _own_text(corpus: Compared, document: int, text: np.ndarray, grams: np.ndarray) -> int:
    is_crowded = corpus.crowding[corpus.twins[document]] > 0
    return own_text(corpus.judge, side(corpus, document), Side(text, grams), is_crowded)


@kernel
def has_own_text(
    corpus: Compared, rule: Any, document: int, holder: int, grams: np.ndarray
) -> bool:
    """If `holder` is -1, beside one that has those `grams` and no text."""
    text, held = side(corpus, max(holder, 0))
    if holder < 0:
        text, held = text[:0], grams
    return rule(corpus, document, text, held) != NOTHING


@helper
def verdict_on(corpus: Compared, rule: Any, document: int, holder: int) -> tuple[int, float]:
    """`NOTHING` if it is a copy. Also about the share of its grams that the holder has."""
    one, other = side(corpus, document), side(corpus, holder)
    is_held, share = contained(one.grams, other.grams, corpus.judge.threshold, True)
    verdict = NOTHING if is_held else APART
    if is_held and share < 1:
        verdict = rule(corpus, document, other.text, other.grams)
    return verdict, share
