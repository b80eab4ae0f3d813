"""The promises of every row, and a sample by brute force that shares no code with the search."""

from typing import NamedTuple

import numpy as np

from ....storage.arrays import spans
from ....storage.curation.mined import MinedPiece
from ....storage.errors import NearfieldError
from ....storage.progress import Advance
from ...job.crew import Crew
from ...search.brute_force import cosines, pair_scores
from ...search.recall import SCORE_TOLERANCE, Recall, sample_rows
from .copies import are_copies, likeness_to_positives
from .plan import Mining
from .recall import measure_recall

_SAMPLE = 128
_BLOCK_PASSAGES = 2048


class Checked(NamedTuple):
    queries: int  # by brute force
    recall: Recall | None = None  # of a clustered search


def check_negatives(mining: Mining, mined: list[tuple[slice, MinedPiece]], crew: Crew) -> Checked:
    """Raises for any fault but a low recall. A cross-encoder's scores have no second source."""
    size = 0 if mining.job.cross_encoder else _SAMPLE
    sample = sample_rows(len(mining.pairs.queries), size, [0])
    crew.each("verify", _check, mining, sample, over=mined)
    if mining.lists:
        return Checked(len(mining.measured_rows), measure_recall(mining, mined, crew))
    return Checked(len(sample))


def _check(
    mining: Mining, sample: np.ndarray, part: tuple[slice, MinedPiece], advance: Advance
) -> None:
    (rows, piece), settings = part, mining.job.settings
    ids, scores, queries = piece.negatives, piece.scores, np.arange(rows.start, rows.stop)
    ceilings = mining.ceilings(rows, piece.positive_scores)[:, None]
    least = -np.inf if settings.min_score is None else settings.min_score
    ascending = np.sort(ids, axis=1)
    outside = (scores > ceilings + SCORE_TOLERANCE) | (scores < least - SCORE_TOLERANCE)
    _require(~(mining.pairs.barred(queries, ids) & (ids >= 0)), "a positive as a negative")
    copies = _copies(mining, queries, ids, piece.templated, ids >= 0)
    _require(~copies, "a copy of a positive as a negative")
    _require(~(outside & (ids >= 0)), "a score outside the limits")
    _require((np.diff(ascending) > 0) | (ascending[:, 1:] < 0), "a repeated negative")
    if not len(own := sample[(sample >= rows.start) & (sample < rows.stop)] - rows.start):
        return
    join, ids, filled = mining.join(), ids[own], ids[own] >= 0
    true = pair_scores(join, queries[own], ids)
    _require(np.isclose(true, scores[own], rtol=0, atol=SCORE_TOLERANCE), "a wrong score")
    if mining.lists:
        return
    # How many allowed passages are surely above each slot, and how many may be.
    surely, perhaps = np.zeros((2, *ids.shape), int)
    for block in spans(len(join.targets), _BLOCK_PASSAGES):
        found = cosines(join.queries.vectors[queries[own]], join.targets.vectors[block])
        everyone = np.broadcast_to(np.arange(block.start, block.stop), found.shape)
        found[mining.pairs.barred(queries[own], everyone)] = np.nan
        rivals = found >= true.min(axis=1, keepdims=True) - SCORE_TOLERANCE
        rivals &= (found <= ceilings[own] + SCORE_TOLERANCE) & (found >= least - SCORE_TOLERANCE)
        found[_copies(mining, queries[own], everyone, piece.templated[own], rivals)] = np.nan
        for counts, slack in ((surely, SCORE_TOLERANCE), (perhaps, -SCORE_TOLERANCE)):
            allowed = (found <= ceilings[own] - slack) & (found >= least + slack)
            for slot in range(ids.shape[1]):
                counts[:, slot] += (allowed & (found > true[:, slot, None] + slack)).sum(axis=1)
    ranks = settings.range_min + np.arange(ids.shape[1])
    lowest = mining.last_rank - ids.shape[1] + np.arange(ids.shape[1])
    _require(surely <= np.where(filled, lowest, ranks), "a better negative left out")
    _require((perhaps > ranks) | ~filled, "a negative from before --range-min")


def _copies(
    mining: Mining, queries: np.ndarray, ids: np.ndarray, templated: np.ndarray, among: np.ndarray
) -> np.ndarray:
    marks, rows = np.zeros(ids.shape, bool), among.nonzero()[0]
    alike = likeness_to_positives(mining.pairs, queries[rows], ids[among])
    marks[among] = are_copies(alike, templated[rows])
    return marks


def _require(marks: np.ndarray, fault: str) -> None:
    if not marks.all():
        raise NearfieldError(f"The result has {fault}, and was not published.")
