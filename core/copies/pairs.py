"""The rule for one pair of documents."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...storage.curation.pieces import CountPiece, GramPiece
from ..compute.compiled import compiled, inlined
from ..compute.mapped_rows import Spread, row_of
from ..corpus.documents import StoredPart
from ..text.characters import folding
from ..text.words import room_for
from .counting import Counts
from .grams import contained
from .passages import NOTHING, own_text
from .stretches import Judge, Side

APART = -1  # the holder has too few of its grams. Any other verdict is that of `own_text`


class Compared(NamedTuple):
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
    batches = [batch for part in parts for batch in part.compared()]
    plain, packed = (Spread.of([(b[n].values, b[n].offsets) for b in batches]) for n in (0, 1))
    texts = Spread(*(np.where(packed.lengths > 0, *two) for two in zip(packed, plain, strict=True)))
    del plain, packed
    mapped, longest = [(piece.grams, piece.offsets) for piece in grams], int(texts.lengths.max())
    judge = Judge(float(threshold), Counts.of(counts), folding(), *map(room_for, [longest] * 2))
    yield Compared(texts, Spread.of(mapped), counts.twins, counts.crowding, judge)


@compiled
def side(corpus: Compared, document: Any) -> Side:
    return Side(row_of(corpus.texts, document, np.uint8), row_of(corpus.grams, document, np.uint64))


@compiled
def is_crowded(corpus: Compared, document: Any) -> Any:
    return corpus.crowding[corpus.twins[document]] > 0


@inlined
def verdict_on(corpus: Compared, document: int, holder: int) -> tuple[int, float]:
    """`NOTHING` if it is a copy. Also about the share of its grams that the holder has."""
    one, other = side(corpus, document), side(corpus, holder)
    is_held, share = contained(one.grams, other.grams, corpus.judge.threshold, True)
    verdict = NOTHING if is_held else APART
    if is_held and share < 1:
        verdict = own_text(corpus.judge, one, other, is_crowded(corpus, document))
    return verdict, share
