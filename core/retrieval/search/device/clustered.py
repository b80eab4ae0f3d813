"""Clustered search on a device: many lists in one launch, each query's nearest lists first."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.nn import functional

from .....storage.arrays import spans
from .....storage.progress import Advance
from ....devices import upload
from ..join import Join
from ..lists import Lists
from .blocks import Block, Loader, padded_width
from .rectangles import rectangles, widening
from .sweep import Sweep

_PROBES_AT_ONCE = 8


def centroid_scorer(
    centroids: np.ndarray, device: torch.device
) -> Callable[[torch.Tensor], torch.Tensor]:
    count, width = centroids.shape
    # A product with an odd number of columns would not run on the tensor cores.
    padding = 0, padded_width(width) - width, 0, -count % 8
    matrix = functional.pad(upload(centroids, device).half(), padding)
    return lambda vectors: (vectors @ matrix.T)[:, :count]


def nearest_centroids(
    vectors: torch.Tensor, centroids: np.ndarray, count: int, room: int
) -> torch.Tensor:
    """For each vector, nearest first. There is room for the scores where hits would be."""
    score = centroid_scorer(centroids, vectors.device)
    found = torch.empty((len(vectors), count), dtype=torch.int32, device=vectors.device)
    for rows in spans(len(vectors), max(16 * room // len(centroids), 1)):
        scores = score(vectors[rows])
        found[rows] = scores.topk(count).indices if count > 1 else scores.argmax(1, keepdim=True)
    return found


def fold_probed_lists(
    sweep: Sweep, loader: Loader, join: Join, lists: Lists, probes: int, advance: Advance
) -> None:
    """The queries ascend. `advance` adds up to 1."""
    probed = nearest_centroids(sweep.queries.vectors, lists.centroids, probes, loader.most_hits)
    parts = list(spans(len(lists.members), loader.block_rows(join.dimensions)))
    # Every query's own list goes first, which raises its K-th score early.
    for part in parts:
        rows, work = _visits(probed[:, :1], lists, part)
        sweep.fold(_members(loader, join, lists, part), rows, widening(work, sweep.first_width))
        advance(1 / probes / len(parts))
    for part in parts if probes > 1 else ():
        block = _members(loader, join, lists, part)
        member_rows = _places_in(sweep.queries.ids, block.ids) if join.is_self_join else None
        for ranks in _widening_ranks(probes):
            rows, work = _visits(probed[:, ranks], lists, part)
            sweep.fold(block, rows, [work], member_rows)
            advance((ranks.stop - ranks.start) / probes / len(parts))
        del block  # before the next is loaded


def _widening_ranks(probes: int) -> Iterator[slice]:
    start = 1
    while start < probes:
        stop = min(2 * start, start + _PROBES_AT_ONCE, probes)
        yield slice(start, stop)
        start = stop


def _members(loader: Loader, join: Join, lists: Lists, part: slice) -> Block:
    ids = np.array(lists.members[part])
    if loader.holds(join.targets.vectors):
        return loader.block(join.targets, ids)
    in_list_order = loader.vectors(lists.vectors, np.arange(part.start, part.stop))
    return loader.block(join.targets, ids, in_list_order)


def _visits(probed: torch.Tensor, lists: Lists, part: slice) -> tuple[torch.Tensor, torch.Tensor]:
    """The queries in the order of their lists, and a rectangle for each list in this part."""
    numbers, order = probed.flatten().sort(stable=True)
    every_list = torch.arange(len(lists) + 1, dtype=numbers.dtype, device=numbers.device)
    edges = torch.searchsorted(numbers, every_list).cpu()
    starts = torch.from_numpy(lists.starts.clip(part.start, part.stop) - part.start)
    return order // probed.shape[1], rectangles(edges[:-1], edges[1:], starts[:-1], starts[1:])


def _places_in(ascending: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    places = torch.searchsorted(ascending, ids).clamp_(max=len(ascending) - 1)
    return places.masked_fill_(ascending[places] != ids, -1)
