"""Each row's K-th score within its own region. In any other, it then wants only what is better."""

import numpy as np

from .....storage.arrays import Rows, spans
from .....storage.corpus.maps import FloorsPiece, PartialPiece
from .....storage.folder.pieces import PieceList
from .....storage.hashing import fingerprint
from .....storage.progress import Advance
from ..partial import PartialReader
from ..plan import Plan, Search

_BLOCK_SLOTS = 1 << 22


def write_floors(
    search: Search, plan: Plan, partials: list[str], rows: slice, advance: Advance
) -> str:
    key = fingerprint("floors", partials, rows.start, rows.stop)
    if not (piece := FloorsPiece.in_family(search.root, plan.map_key(search), key)).is_intact():
        reader = PartialReader(PartialPiece(search.root, name) for name in partials)
        floors = np.full(rows.stop - rows.start, -np.inf, np.float32)
        for block in spans(rows.stop, max(_BLOCK_SLOTS // search.k, 1), rows.start):
            for own, top in reader.between(block):
                places = own - rows.start
                floors[places] = np.maximum(floors[places], top.scores[:, -1])
        piece.write(floors=floors)
    advance(rows.stop - rows.start)
    return piece.name


def open_floors(search: Search, names: list[str]) -> Rows | None:
    if not names:
        return None
    pieces = [FloorsPiece(search.root, name) for name in names]
    return PieceList(pieces, [len(one.floors) for one in pieces]).stacked(FloorsPiece.floors)
