"""Sending each row to the regions in which it has lists to probe, so that each is read in order."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .....storage.arrays import Rows, Stacked, id_type, spans
from .....storage.corpus.maps import RegionsPiece, RoutedPiece
from .....storage.folder.contents import Array
from .....storage.folder.pieces import drafting
from .....storage.hashing import fingerprint
from .....storage.mapping import fetched
from .....storage.progress import Advance
from ....compute.compiled import compiled
from ....compute.devices import in_order, worker_threads
from ....search.centroids import Centroids
from ....search.clustered.region import Travellers
from ....search.join import Side
from ..plan import Plan, Search

_COPY_VALUES = 1 << 20
_OPEN_PIECES = 256  # they are read in turn


@dataclass(frozen=True)
class Route:
    rows: slice
    targets: bool  # these become members of their nearest lists
    queries: bool  # these probe


def route_rows(search: Search, plan: Plan, route: Route, advance: Advance) -> str:
    assert plan.regions and plan.trained
    layout, rows = RegionsPiece(search.root, plan.regions), route.rows
    key = fingerprint(plan.map_key(search), layout.checksum, route.targets, rows.start, rows.stop)
    if not (piece := RoutedPiece.named(search.root, key)).is_intact():
        _write(search, plan, layout.regions, route, piece)
    advance(rows.stop - rows.start)
    return piece.name


def _write(
    search: Search, plan: Plan, regions: np.ndarray, route: Route, piece: RoutedPiece
) -> None:
    assert plan.trained
    join, centroids = search.open_join(), Centroids.stored(search.root, plan.trained)
    side = (join.targets if route.targets else join.queries).part(route.rows)
    vectors = _in_memory(side.vectors) if regions.any() else side.vectors
    probes = plan.tuning.probes if route.queries else 1
    centroids = centroids.with_breadth(plan.tuning.breadth if route.queries else 0)
    probed = search.open_backend(join).nearest_lists(vectors, centroids, probes)
    probed = probed.astype(id_type(len(regions)), copy=False)
    if regions.any():
        starts, rows, own = _by_region(probed, regions, route.targets)
    else:
        starts = np.array([0, len(probed) * route.targets, len(probed)])
        rows, own = np.arange(len(probed)), probed
    ids = (route.rows.start + rows).astype(id_type(max(len(join.queries), len(join.targets))))
    with drafting(search.root) as draft:
        draft.save(starts=starts, ids=ids, probed=own)
        draft.save(**{"homes": probed[:, 0]} if route.targets else {})
        if regions.any():
            draft.save(groups=side.groups[:][rows])
            shape = len(rows), join.dimensions
            with draft.appender(RoutedPiece.vectors, np.float16, shape) as append:
                for block in spans(len(rows), max(_COPY_VALUES // shape[1], 1)):
                    append(vectors[rows[block]])
        draft.commit(piece)


def _in_memory(vectors: Rows) -> np.ndarray:
    held = np.empty(vectors.shape, np.float16)

    def read(rows: slice) -> None:
        held[rows] = vectors[rows]

    with worker_threads() as pool:
        list(in_order(pool, read, spans(len(held), max(_COPY_VALUES // held.shape[1], 1))))
    return held


@compiled
def _by_region(
    probed: np.ndarray, regions: np.ndarray, settle: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort into buckets. Returns their starts, and each entry's row and its lists."""
    buckets = 2 * (regions.max() + 1)
    starts, last_row = np.zeros(buckets + 1, np.int64), np.full(buckets, -1)
    for row in range(len(probed)):
        for number in probed[row]:
            bucket = _bucket(regions, probed[row, 0], number, settle)
            starts[bucket + 1] += last_row[bucket] != row
            last_row[bucket] = row
    starts = np.cumsum(starts)
    rows = np.empty(starts[-1], np.int64)
    own = np.full((starts[-1], probed.shape[1]), -1, probed.dtype)
    entry, taken = starts[:-1] - 1, np.zeros(buckets, np.int64)
    last_row[:] = -1
    for row in range(len(probed)):
        for number in probed[row]:
            bucket = _bucket(regions, probed[row, 0], number, settle)
            if last_row[bucket] != row:
                entry[bucket] += 1
                rows[entry[bucket]], last_row[bucket], taken[bucket] = row, row, 0
            own[entry[bucket], taken[bucket]] = number
            taken[bucket] += 1
    return starts, rows, own


@compiled
def _bucket(regions: np.ndarray, home: int, number: int, settle: bool) -> int:
    return 2 * regions[number] + (not settle or regions[number] != regions[home])


def travellers(pieces: list[RoutedPiece], bucket: int, whole: Side) -> Travellers | None:
    """`whole` is the side of the join that they come from."""
    edges = [slice(*fetched(piece.starts[bucket : bucket + 2]).tolist()) for piece in pieces]
    used = [
        (piece, part) for piece, part in zip(pieces, edges, strict=True) if part.stop > part.start
    ]
    if not used:
        return None
    lengths = [part.stop - part.start for _, part in used]

    def stacked(array: Array) -> Stacked:
        return Stacked(
            lengths, lru_cache(_OPEN_PIECES)(lambda n: fetched(array.read(used[n][0])[used[n][1]]))
        )

    ids, side = (
        stacked(RoutedPiece.ids),
        Side(stacked(RoutedPiece.vectors), stacked(RoutedPiece.groups)),
    )
    copied = pieces[0].holds(RoutedPiece.vectors)
    return Travellers(ids, side if copied else whole.subset(ids), stacked(RoutedPiece.probed))
