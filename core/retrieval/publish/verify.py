"""Checking a result: its checksums, the promises of every row, and a sample by brute force."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.maps import CentroidPiece
from ....storage.corpus.result import Result
from ....storage.progress import Advance
from ...job.crew import Crew
from ...search.brute_force import pair_scores
from ...search.join import Join
from ...search.recall import (
    SCORE_TOLERANCE,
    blurred_rows,
    count_hits,
    estimate_recall,
    farthest_tie,
    sample_rows,
)
from ..maps.stored_join import as_given, result_join
from .damage import any_damage
from .figures import Counter, Figures, Tally
from .hardware import Hardware
from .promises import Broken, Promises

# Wide enough that a map which is exactly on its target fails one check in 2,000.
_Z_TO_FAIL = 3.29
_BLOCK_SLOTS = 1 << 17
_SPREAD_SLOTS = 16  # enough scores to tell how crowded they are
# Brute force is slower on a shard's first targets, where most scores are the best so far.
_LEAST_SHARD_ROWS = 1 << 16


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


@dataclass(frozen=True)
class MapCheck:
    """Of a map whose pieces are intact."""

    result: Result
    sample: int
    seed: Sequence[int]
    hardware: Hardware
    in_run: bool  # a run counts the report's figures too, and mends a low recall itself

    @property
    def sampled(self) -> np.ndarray:
        return sample_rows(len(self.result), self.sample, self.seed)


class _Findings(NamedTuple):
    broken: Broken
    tallies: list[Tally]
    best: np.ndarray  # of each sampled row, descending


def verify(result: Result, sample: int, seed: Sequence[int]) -> Verification:
    """An approximate map that is clearly below its target is a problem too."""
    problems = any_damage(result)
    if problems or not result.has_map:
        return Verification(len(result.manifest.pieces), problems)
    return check_map(MapCheck(result, sample, seed, Hardware(), in_run=False), Crew())[0]


def check_map(check: MapCheck, crew: Crew) -> tuple[Verification, Figures | None]:
    result = check.result
    rows, targets = len(result), len(result.database)
    expected = rows, result.manifest.settings["k"]
    if result.neighbors.shape != expected or result.scores.shape != expected:
        problem = f"The map has shape {result.neighbors.shape}, not {expected}."
        return Verification(len(result.manifest.pieces), [problem]), None
    shards = min(crew.shards(), max(max(rows, targets) // _LEAST_SHARD_ROWS, 2))
    parts = list(zip(_cut(rows, shards), _cut(targets, shards), strict=True))
    found = crew.each("verify", _check_part, check, over=parts, total=rows, unit="rows")
    return crew.one("judge", _judge, check, reduce(_together, found))


def _cut(rows: int, shards: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(rows * n // shards for n in range(shards + 1))]


def _check_part(check: MapCheck, part: tuple[slice, slice], advance: Advance) -> _Findings:
    """The promises of some rows, and the sample against some targets."""
    (rows, targets), join = part, as_given(result_join(check.result))
    broken, tallies = _check_rows(check, join, rows)
    slots = max(check.result.manifest.settings["k"], _SPREAD_SLOTS)
    if targets.stop > targets.start:
        own = replace(join, targets=join.targets.part(targets))
        best = check.hardware.best_scores(own, check.sampled, slots)
    else:
        best = np.full((len(check.sampled), slots), -np.inf)
    advance(rows.stop - rows.start)
    return _Findings(broken, tallies, best)


def _check_rows(check: MapCheck, join: Join, rows: slice) -> tuple[Broken, list[Tally]]:
    ids, scores = check.result.neighbors, check.result.scores
    promises = Promises(join, ids.shape[1])
    counter = Counter(check.result) if check.in_run else None

    def check_block(block: slice) -> tuple[Broken, Tally | None]:
        found = promises.check(block, ids[block], scores[block])
        return found, counter.count(block) if counter and not found.rows else None

    broken, tallies = Broken(), []
    blocks = spans(rows.stop, max(_BLOCK_SLOTS // ids.shape[1], 1), rows.start)
    for found, tally in check.hardware.map(check_block, blocks):
        broken.add(found)
        if counter and tally:
            counter.add(tallies, tally)
    return broken, [counter.joined(tallies)] if counter and tallies else []


def _together(earlier: _Findings, later: _Findings) -> _Findings:
    earlier.broken.add(later.broken)
    best = np.sort(np.hstack([earlier.best, later.best]), axis=1)[:, ::-1]
    return _Findings(
        earlier.broken, earlier.tallies + later.tallies, best[:, : later.best.shape[1]]
    )


def _judge(check: MapCheck, findings: _Findings) -> tuple[Verification, Figures | None]:
    result, broken = check.result, findings.broken
    found = Verification(
        len(result.manifest.pieces), broken.problems(), len(result), broken.empty_slots
    )
    if found.ok:
        _check_sample(check, found, findings.best)
    if not (found.ok and check.in_run):
        return found, None
    counter = Counter(result)
    return found, counter.figures(counter.joined(findings.tallies))


def _check_sample(check: MapCheck, found: Verification, best: np.ndarray) -> None:
    result, rows, join = check.result, check.sampled, as_given(result_join(check.result))
    ids, scores = result.neighbors[rows], result.scores[rows]
    found.blurred_rows = 0 if join.is_precise else blurred_rows(best, join.dimensions)
    actual, best = pair_scores(join, rows, ids), best[:, : ids.shape[1]]
    counts = count_hits(actual, best, join.is_precise)
    recall = estimate_recall(*counts, found.rows)
    found.sampled_rows, found.recall = len(rows), recall.value if counts[1].any() else None
    faults = {
        "a wrong score": ~np.isclose(scores, actual, rtol=0, atol=SCORE_TOLERANCE),
        "an empty slot that could be filled": (ids < 0) & np.isfinite(best),
    }
    if result.map_piece.search == "exact":
        faults["a nearer chunk left out"] = (
            1 - actual > farthest_tie(best, True)
            if join.is_precise
            else scores < best - SCORE_TOLERANCE
        )
    elif found.recall is not None:
        # Where every list was searched, only rounding is left, and no effort mends that.
        target = 0 if _searched_every_list(result) else result.manifest.settings["recall"]
        found.recall_interval, found.recall_target = (recall.low, recall.high), target or None
        if not check.in_run and estimate_recall(*counts, found.rows, _Z_TO_FAIL).high < target:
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
