"""Exact search on a device."""

import numpy as np
import torch

from ....storage.arrays import spans
from ....storage.progress import Advance
from ..join import Join
from .blocks import Block, Loader
from .rectangles import above_diagonal, diagonal, rectangles, widening
from .repeats import wanted_rows
from .sweep import Sweep


def fold_every_target(
    sweep: Sweep, loader: Loader, join: Join, shared: np.ndarray, k: int, advance: Advance
) -> None:
    """`shared` are the queries if they are targets too, or else none. `advance` adds up to 1."""
    shared = np.sort(shared)
    others, others_before = len(join.targets) - len(shared), shared - np.arange(len(shared))
    total = others + len(shared) / 2
    if len(shared):
        _fold_queries(sweep, k, lambda share: advance(share * len(shared) / 2 / total))
    everyone = torch.arange(len(sweep.queries), device=loader.device)
    for part in spans(others, loader.block_rows(join.dimensions)):
        ranks = np.arange(part.start, part.stop)
        block = loader.block(join.targets, ranks + np.searchsorted(others_before, ranks, "right"))
        block, weight = block.take(_shuffled(block, k)), len(ranks) / total
        work = rectangles(0, len(everyone), 0, len(block))
        steps = widening(work, sweep.first_width, met=len(shared) + part.start)
        sweep.fold(block, everyone, steps, advance=lambda share, w=weight: advance(share * w))
        del block  # before the next is loaded


def _fold_queries(sweep: Sweep, k: int, advance: Advance) -> None:
    """Among themselves, where a product serves both of its rows."""
    rows, width = _shuffled(sweep.queries, k), sweep.first_width
    block = sweep.queries.take(rows)
    sweep.fold(block, rows, [diagonal(len(rows), width)])
    sweep.fold(block, rows, above_diagonal(len(rows), width), rows, advance)
    repeats = torch.ones_like(sweep.is_blank).index_fill_(0, rows, False).nonzero()[:, 0]
    sweep.fold(block, repeats, widening(rectangles(0, len(repeats), 0, len(block)), width))


def _shuffled(block: Block, k: int) -> torch.Tensor:
    """The rows worth meeting. In a corpus's own order, one step could bring all the good ones."""
    rows = wanted_rows(block, k).nonzero()[:, 0]
    generator = torch.Generator(rows.device).manual_seed(0)
    return rows[torch.randperm(len(rows), generator=generator, device=rows.device)]
