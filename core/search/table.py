"""Rows that a back end holds, each with its running top-K: the primitive of clustered search."""

from typing import NamedTuple, Protocol

import numpy as np

from ...storage.arrays import Rows, spans
from ...storage.progress import Advance, unwatched
from ..compute.devices import in_order, worker_threads
from .join import Side, TopK

_LOADED_VALUES = 1 << 20


class Entering(NamedTuple):
    ids: np.ndarray
    vectors: np.ndarray
    groups: np.ndarray
    floors: np.ndarray  # a row wants nothing below its own
    ceilings: np.ndarray


class Table(Protocol):
    def put(self, places: np.ndarray, rows: Entering) -> None:
        """From any thread. Each row starts empty."""
        ...

    def visit(
        self,
        askers: np.ndarray,
        probed: np.ndarray,
        starts: np.ndarray,
        mutual_from: int,
        advance: Advance = unwatched,
    ) -> None:
        """Offer each asker the members of its row of `probed`, in which -1 is no list.

        List n is the places from `starts[n]` to `starts[n + 1]`. From the column `mutual_from`
        on, the members are offered the asker too. `advance` adds up to 1.
        """
        ...

    def result(self, places: np.ndarray) -> TopK: ...


def load(
    table: Table,
    places: np.ndarray,
    ids: Rows,
    side: Side,
    ceilings: np.ndarray | float,
    floors: np.ndarray | float = -np.inf,
) -> None:
    """Row n of `side` goes to `places[n]`. It is read in order, on all cores."""
    limits = [np.broadcast_to(np.float32(one), len(places)) for one in (floors, ceilings)]

    def put(rows: slice) -> None:
        own = ids[rows], side.vectors[rows], side.groups[rows], *(one[rows] for one in limits)
        table.put(places[rows], Entering(*own))

    size = max(_LOADED_VALUES // side.vectors.shape[1], 1)
    with worker_threads() as pool:
        list(in_order(pool, put, spans(len(places), size)))
