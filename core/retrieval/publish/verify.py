"""Checking a result: its checksums, the promises of every row, and a sample by brute force."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.maps import CentroidPiece
from ....storage.corpus.result import Result
from ....storage.errors import DamagedError
from ....storage.folder.pieces import Piece
from ..search.brute_force import best_scores, pair_scores
from ..search.join import Join
from ..search.recall import SCORE_TOLERANCE, blurred_rows, count_hits, estimate_recall, sample_rows
from ..search.stored_join import result_join

# Wide enough that a map which is exactly on its target fails one check in 2,000.
_Z_TO_FAIL = 3.29
_BLOCK_SLOTS = 1 << 17
_SPREAD_SLOTS = 16  # enough scores to tell how crowded they are

BruteForce = Callable[[Join, np.ndarray, int], np.ndarray]


@dataclass
class Verification:
    pieces: int
    problems: list[str] = field(default_factory=list)
    rows: int = 0
    empty_slots: int | None = None
    sampled_rows: int = 0
    recall: float | None = None
    recall_interval: tuple[float, float] | None = None  # at 95%, for an approximate map
    recall_target: float | None = None
    blurred_rows: int = 0  # of those sampled: their neighbours differ by less than rounding

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def falls_short(self) -> bool:
        return (self.recall or 0) < (self.recall_target or 0)


def verify(
    result: Result,
    sample: int,
    seed: Sequence[int],
    judge_recall: bool = True,
    brute_force: BruteForce = best_scores,
) -> Verification:
    """With `judge_recall`, an approximate map that is clearly below its target is a problem."""
    found = Verification(len(result.manifest.pieces), list(_damage(result)))
    if result.manifest.database:
        found.problems += _damage(result.database)
    if not found.ok or not result.has_map:
        return found
    join = result_join(result)
    expected = (len(join.queries), result.manifest.settings["k"])
    if result.neighbors.shape != expected or result.scores.shape != expected:
        found.problems.append(f"The map has shape {result.neighbors.shape}, not {expected}.")
        return found
    _check_every_row(result, join, found)
    if found.ok:
        rows = sample_rows(found.rows, sample, seed)
        best = brute_force(join, rows, max(expected[1], _SPREAD_SLOTS))
        found.blurred_rows = blurred_rows(best, join.dimensions)
        _check_sample(result, join, found, rows, best[:, : expected[1]], judge_recall)
    return found


def _damage(result: Result) -> Iterator[str]:
    for name, checksum in result.manifest.pieces.items():
        piece = Piece(result.path, name)
        try:
            piece.check()
            if piece.checksum != checksum:
                yield f"{piece.path} is not the piece that the manifest names."
        except DamagedError as error:
            yield str(error)


def _check_every_row(result: Result, join: Join, found: Verification) -> None:
    found.rows, k = result.neighbors.shape
    found.empty_slots = 0
    sizes = _GroupSizes(join)
    broken: dict[str, tuple[int, int]] = {}
    for block in spans(found.rows, max(_BLOCK_SLOTS // k, 1)):
        ids = result.neighbors[block]
        found.empty_slots += int((ids < 0).sum())
        faults = _faults(join, block, ids, result.scores[block], sizes)
        for fault, marks in faults.items():
            if len(rows := np.flatnonzero(marks.any(axis=1))):
                count, first = broken.get(fault, (0, block.start + int(rows[0])))
                broken[fault] = count + len(rows), first
    found.problems += [
        f"Rows with {fault}: {count:,}, the first of them row {first}."
        for fault, (count, first) in broken.items()
    ]


def _faults(
    join: Join, block: slice, ids: np.ndarray, scores: np.ndarray, sizes: "_GroupSizes"
) -> dict[str, np.ndarray]:
    filled = (ids >= 0) & (ids < len(join.targets))
    groups = join.queries.groups[block]
    target_groups = join.targets.groups[np.where(filled, ids, 0).reshape(-1)].reshape(ids.shape)
    # Under a ceiling, only brute force can tell how many neighbours a row should have.
    available = (len(join.targets) - sizes.of(groups)) * (join.ceiling == np.inf)
    in_id_order = np.sort(ids, axis=1)
    earlier, later = scores[:, :-1], scores[:, 1:]
    tied_wrongly = filled[:, 1:] & (later == earlier) & (ids[:, 1:] < ids[:, :-1])
    return {
        "an id out of range": ~filled & (ids != -1),
        "an excluded neighbour": filled & (target_groups == groups[:, None]),
        "an empty slot that could be filled": (ids == -1)
        & (np.arange(ids.shape[1]) < available[:, None]),
        "a neighbour above --max-similarity": scores > np.float32(join.ceiling),
        "a repeated neighbour": (np.diff(in_id_order) == 0) & (in_id_order[:, 1:] >= 0),
        "neighbours out of order": (later > earlier) | tied_wrongly,
        "an impossible score": ~np.where(
            ids == -1, scores == -np.inf, np.abs(scores) <= 1 + SCORE_TOLERANCE
        ),
    }


class _GroupSizes:
    """How many targets each group has."""

    def __init__(self, join: Join) -> None:
        blocks = spans(len(join.targets), _BLOCK_SLOTS)
        counted = [np.unique(join.targets.groups[block], return_counts=True) for block in blocks]
        groups, counts = (np.concatenate(column) for column in zip(*counted, strict=True))
        self._groups, places = np.unique(groups, return_inverse=True)
        self._sizes = np.bincount(places, counts).astype(np.int64)

    def of(self, groups: np.ndarray) -> np.ndarray:
        places = np.minimum(np.searchsorted(self._groups, groups), len(self._groups) - 1)
        return np.where(self._groups[places] == groups, self._sizes[places], 0)


def _check_sample(
    result: Result,
    join: Join,
    found: Verification,
    rows: np.ndarray,
    best: np.ndarray,
    judge_recall: bool,
) -> None:
    ids, scores = result.neighbors[rows], result.scores[rows]
    actual = pair_scores(join, rows, ids)
    counts = count_hits(actual, best)
    recall = estimate_recall(*counts, found.rows)
    found.sampled_rows, found.recall = len(rows), recall.value if counts[1].any() else None
    faults = {
        "a wrong score": ~np.isclose(scores, actual, rtol=0, atol=SCORE_TOLERANCE),
        "an empty slot that could be filled": (ids < 0) & np.isfinite(best),
    }
    if result.map_piece.search == "exact":
        faults["a nearer chunk left out"] = scores < best - SCORE_TOLERANCE
    elif found.recall is not None:
        # Where every list was searched, only rounding is left, and no effort mends that.
        target = 0 if _searched_every_list(result) else result.manifest.settings["recall"]
        found.recall_interval, found.recall_target = (recall.low, recall.high), target or None
        if judge_recall and estimate_recall(*counts, found.rows, _Z_TO_FAIL).high < target:
            found.problems.append(f"The recall is {recall.value:.4f}, below the target {target}.")
    for fault, marks in faults.items():
        if len(wrong := rows[marks.any(axis=1)]):
            found.problems.append(
                f"Rows with {fault}: {len(wrong):,} of {len(rows):,} sampled, such as {wrong[0]}."
            )


def _searched_every_list(result: Result) -> bool:
    made = result.map_piece
    if made.search != "clustered" or not (made.trained and made.effort):
        return False
    return made.effort.probes >= len(CentroidPiece(result.path, made.trained).centroids)
