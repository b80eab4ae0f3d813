"""The recall of a clustered search, by brute force that shares no code with it."""

import numpy as np

from ....storage.arrays import spans
from ....storage.curation.mined import MinedPiece
from ....storage.progress import Advance
from ...job.crew import Crew, even_parts
from ...search.brute_force import pair_scores, unit_rows
from ...search.recall import SCORE_TOLERANCE, Recall, count_hits, estimate_recall
from .plan import Mining

_BLOCK_SCORES = 1 << 21


def measure_recall(mining: Mining, mined: list[tuple[slice, MinedPiece]], crew: Crew) -> Recall:
    join = mining.join_for(sample := mining.measured_rows)
    found = pair_scores(join, sample, np.concatenate([piece.candidates for _, piece in mined]))
    parts = even_parts(len(join.targets), crew.shards())
    asked = {"over": parts, "total": len(join.targets), "unit": "vectors"}
    rivals = crew.each("recall", _rivals, mining, found.min(axis=1), **asked)
    rows, passages = np.concatenate(rivals, axis=1)
    rows, passages = rows[order := np.argsort(rows, kind="stable")], passages[order, None]
    best = np.full(found.shape, -np.inf)
    if len(rows):
        allowed = np.where(mining.pairs.barred(sample[rows], passages), -1, passages)
        scores = pair_scores(join, sample[rows], allowed)[:, 0]
        scores[scores > join.ceilings(sample)[rows]] = -np.inf
        for row, own in enumerate(np.split(scores, rows.searchsorted(np.arange(1, len(sample))))):
            best[row, : len(own)] = -np.sort(-own)[: mining.candidates]
    return estimate_recall(*count_hits(found, best), len(join.queries))


def _rivals(mining: Mining, lowest: np.ndarray, passages: slice, advance: Advance) -> np.ndarray:
    """Places in the sample, and the passages between the lowest that each found and its ceiling."""
    sample, pairs = mining.measured_rows, []
    join = mining.join_for(sample)
    queries = unit_rows(join.queries.vectors[sample])
    least = (lowest - SCORE_TOLERANCE).astype(np.float32)[:, None]
    most = join.ceilings(sample)[:, None] + np.float32(SCORE_TOLERANCE)
    for block in spans(passages.stop, max(_BLOCK_SCORES // max(queries.shape), 1), passages.start):
        scores = queries @ unit_rows(join.targets.vectors[block]).T
        rows, columns = np.nonzero((scores >= least) & (scores <= most))
        pairs.append(np.stack([rows, block.start + columns]))
        advance(block.stop - block.start)
    return np.concatenate(pairs, axis=1)
