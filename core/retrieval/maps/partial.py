"""Pieces that hold what part of a search found for some rows."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from ....storage.arrays import id_type
from ....storage.corpus.maps import PartialPiece
from ....storage.folder.pieces import drafting
from ....storage.hashing import fingerprint
from ...search.join import Found, Join, TopK
from .plan import Plan, Search


def partial_piece(search: Search, plan: Plan, *key: object) -> PartialPiece:
    repair = plan.repair and plan.repair.matches
    return PartialPiece.in_family(search.root, plan.map_key(search), fingerprint(repair, *key))


def write_partial(
    piece: PartialPiece, join: Join, k: int, rows: int, found: Iterable[Found], **more: np.ndarray
) -> None:
    """`found` has so many `rows` in all, or -1 if that is not known."""
    ids = np.promote_types(id_type(max(len(join.queries), len(join.targets))), np.int32)
    shapes = (rows,), (rows, k), (rows, k), (rows,), (rows,)
    columns = zip(
        (PartialPiece.rows, *piece.ARRAYS), (ids, *(ids, np.float32) * 2), shapes, strict=True
    )
    edges, written, last = [0], 0, -1
    with drafting(piece.root) as draft:
        with ExitStack() as files:
            appends = [files.enter_context(draft.appender(*column)) for column in columns]
            for own, top in (one for one in found if len(one[0])):
                edges += [written] if own[0] <= last else []
                for append, array in zip(appends, (own, *top), strict=True):
                    append(array)
                written, last = written + len(own), own[-1]
        draft.save(edges=np.array([*edges, written]), **more)
        draft.commit(piece)


class PartialReader:
    def __init__(self, pieces: Iterable[PartialPiece]) -> None:
        self._runs: list[Found] = []
        for piece in pieces:
            piece.check_once()
            rows, top, edges = piece.rows, TopK(*piece.arrays()), piece.edges.tolist()
            runs = map(slice, edges, edges[1:])
            self._runs += [(rows[run], top.take(run)) for run in runs]

    def between(self, rows: slice) -> Iterator[Found]:
        for own, top in self._runs:
            part = slice(*own.searchsorted(np.array([rows.start, rows.stop], own.dtype)))
            if part.stop > part.start:
                yield own[part], top.take(part)
