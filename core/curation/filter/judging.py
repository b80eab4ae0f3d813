"""The verdict on each document of a part: by its fields, then its language, then the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....storage.curation.pieces import StepPiece
from ....storage.folder.contents import Array, Fact
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...corpus.documents import StoredPart
from .codes import CODES, UNKNOWN
from .condition import FAILS, NULL, check_part
from .language import identify_part
from .measuring import MeasurePiece, measure_part
from .parsing import Condition
from .rules import LANGUAGE, MEASURED, REMOVING, STOP_WORDS, UNDECIDED, WHERE, Limits, Rule
from .settings import ENGLISH

VERSION = 1
NEAREST = 2  # examples on each side of a limit
REASONS = {rule.name: number for number, rule in enumerate(REMOVING, 1)}
_MOSTLY = 0.5


@dataclass(frozen=True)
class Plan:
    condition: Condition | None
    languages: Sequence[str]
    sets: Sequence[str]
    judged_languages: Sequence[str]
    limits: Limits


class Near(NamedTuple):
    """A document that is close to a limit."""

    distance: float
    row: int
    value: float
    rule: str
    is_kept: bool


class VerdictPiece(StepPiece):
    reasons = Array()  # from `REASONS`, and 0 for a document that stays
    values = Array()  # that were measured, for each one that goes
    near = Fact[list[Near]](lambda each: [Near(*one) for one in each])
    unjudged = Fact[dict[str, int]]()  # by language, those that stay without meeting the rules
    joined = Fact[list[int]]()  # chats and the like that the rules judged, and that they removed


class Judged(NamedTuple):
    """The names of a part's pieces."""

    verdict: str
    condition: str | None
    languages: str | None
    measures: str | None


class _Verdicts:
    def __init__(self, documents: int) -> None:
        self.reasons, self.values = np.zeros(documents, np.uint8), np.zeros(documents, np.float32)
        self.near: list[Near] = []

    def apply(self, rule: Rule, limit: float, rows: np.ndarray, values: np.ndarray) -> None:
        line = np.float32(limit)  # as the values are, so that 3 of 10 is not over 0.3
        fails = values < line if rule.bound == "at least" else values > line
        fails &= self.reasons[rows] == 0
        self.reasons[rows[fails]], self.values[rows[fails]] = REASONS[rule.name], values[fails]

    def note_nearest(self, rule: Rule, limit: float, rows: np.ndarray, values: np.ndarray) -> None:
        reasons = self.reasons[rows]
        for reason in (0, REASONS[rule.name]):
            own = np.flatnonzero((reasons == reason) & ~np.isnan(values))
            distances = np.abs(values[own] - np.float32(limit))
            for _ in range(min(NEAREST, len(own))):
                best = distances.argmin()
                found = distances[best].item(), rows[own[best]].item(), values[own[best]].item()
                self.near.append(Near(*found, rule.name, reason == 0))
                distances[best] = np.inf


def nearest(near: Sequence[Near]) -> Iterator[Near]:
    """For each side of each limit."""
    counts = Counter[tuple[str, bool]]()
    for one in sorted(near):
        counts[one.rule, one.is_kept] += 1
        if counts[one.rule, one.is_kept] <= NEAREST:
            yield one


def judge_part(plan: Plan, part: StoredPart, advance: Advance) -> Judged:
    verdicts, limits, every = _Verdicts(part.documents), plan.limits, np.arange(part.documents)
    checked = plan.condition and check_part(part, plan.condition)
    if checked:
        verdicts.reasons[checked.outcomes == FAILS] = REASONS[WHERE.name]
        verdicts.reasons[checked.outcomes == NULL] = REASONS[UNDECIDED.name]
    spoken = identify_part(part, verdicts.reasons == 0) if plan.languages or plan.sets else None
    shares = spoken.share_in(plan.languages) if spoken and LANGUAGE.name in limits else None
    if shares is not None:
        verdicts.apply(LANGUAGE, limits[LANGUAGE.name], every, shares)
    measured, unjudged, joined = None, {}, [0, 0]
    if spoken and plan.sets:
        judged = spoken.share_in(plan.judged_languages) >= _MOSTLY
        judged |= spoken.is_guess & (UNKNOWN in plan.judged_languages)
        judged &= verdicts.reasons == 0
        counts = np.bincount(spoken.codes[(verdicts.reasons == 0) & ~judged, 0])
        unjudged = {CODES[code]: count for code, count in enumerate(counts.tolist()) if count}
        measured = measure_part(part, judged, plan.sets, limits)
        is_english = spoken.share_in(ENGLISH) >= _MOSTLY
        _apply_rules(verdicts, limits, np.flatnonzero(judged), measured, is_english)
        own = verdicts.reasons[judged & part.column("is_joined").fill_null(False).to_numpy()]
        joined = [len(own), int(np.count_nonzero(own))]
    if shares is not None:
        verdicts.note_nearest(LANGUAGE, limits[LANGUAGE.name], every, shares)
    names = [piece.name if piece else None for piece in (checked, spoken, measured)]
    name = fingerprint("verdicts", VERSION, names, plan.languages, limits)
    if not (piece := VerdictPiece.named(part.root, name)).is_intact():
        reasons, near = verdicts.reasons, list(nearest(verdicts.near))
        values = verdicts.values[reasons > 0]
        piece.write(reasons=reasons, values=values, near=near, unjudged=unjudged, joined=joined)
    advance(part.documents)
    return Judged(piece.name, *names)


def _apply_rules(
    verdicts: _Verdicts,
    limits: Limits,
    judged: np.ndarray,
    measured: MeasurePiece,
    is_english: np.ndarray,
) -> None:
    rules, first = [rule for rule in MEASURED if rule.name in limits], 0
    for block in measured.blocks():
        rows = judged[first : (first := first + len(block))]
        values = {rule: block[rule.name].to_numpy() for rule in rules}
        if STOP_WORDS in values:  # no text in another language could pass
            values[STOP_WORDS] = np.where(is_english[rows], values[STOP_WORDS], np.nan)
        for work in (verdicts.apply, verdicts.note_nearest):
            for rule, own in values.items():
                work(rule, limits[rule.name], rows, own)
