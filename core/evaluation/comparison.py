"""Two MMLU runs, paired by question."""

import os
from dataclasses import dataclass
from typing import Any

from ...storage.errors import InputError
from ...storage.evaluation.results import PREDICTIONS, Row
from .statistics import Score, difference_interval, is_right, mcnemar, score


@dataclass(frozen=True)
class Flip:
    subject: str
    index: int
    question: str
    label: str
    first: str | None
    second: str | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    questions: int  # in both runs
    unpaired: int
    first: Score
    second: Score
    differences: dict[str, tuple[Any, Any]]  # in how the runs were made
    agreement: float
    difference: float  # the second's accuracy less the first's
    interval: tuple[float, float]
    gained: int  # right only in the second
    lost: int
    p_value: float  # McNemar's
    flipped: list[Flip]  # every question with two predictions


def compare_runs(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> Comparison:
    """Compare two folders of `nearfield mmlu` on the questions that both hold."""
    (old_record, old), (new_record, new) = PREDICTIONS.open(first), PREDICTIONS.open(second)
    pairs = _paired(old, new)
    if not pairs:
        raise InputError(f"{first} and {second} have no question in common.")
    gained = sum(is_right(b) and not is_right(a) for a, b in pairs)
    lost = sum(is_right(a) and not is_right(b) for a, b in pairs)
    flipped = [
        Flip(a["subject"], a["index"], a["question"], a["label"], a["prediction"], b["prediction"])
        for a, b in pairs
        if a["prediction"] != b["prediction"]
    ]
    facts = {name: (fact, new_record.facts.get(name)) for name, fact in old_record.facts.items()}
    return Comparison(
        questions=len(pairs),
        unpaired=len(old) + len(new) - 2 * len(pairs),
        first=score([is_right(a) for a, _ in pairs]),
        second=score([is_right(b) for _, b in pairs]),
        differences={name: pair for name, pair in facts.items() if pair[0] != pair[1]},
        agreement=1 - len(flipped) / len(pairs),
        difference=(gained - lost) / len(pairs),
        interval=difference_interval(gained, lost, len(pairs)),
        gained=gained,
        lost=lost,
        p_value=mcnemar(gained, lost),
        flipped=flipped,
    )


def _paired(old: list[Row], new: list[Row]) -> list[tuple[Row, Row]]:
    """By content, since editions differ in order. Repeats of a question pair off in order."""
    waiting: dict[tuple[str, str], list[Row]] = {}
    for row in new:
        waiting.setdefault((row["subject"], row["question_key"]), []).append(row)
    return [
        (row, same.pop(0))
        for row in old
        if (same := waiting.get((row["subject"], row["question_key"])))
    ]
