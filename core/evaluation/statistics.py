"""Accuracies, and paired differences of them, with 95% intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_Z = 1.959963984540054


@dataclass(frozen=True)
class Score:
    accuracy: float
    interval: tuple[float, float]
    correct: int
    questions: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.accuracy:.1%} ({low:.1%} to {high:.1%}) of {self.questions:,}"


def score(right: Sequence[bool]) -> Score:
    """Wilson's interval, which holds for few questions and near 0 and 1."""
    correct, count = sum(right), len(right)
    centre = (correct + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(correct * (count - correct) / count + _Z**2 / 4) / (count + _Z**2)
    return Score(correct / count, (max(centre - reach, 0), min(centre + reach, 1)), correct, count)


def difference_interval(gained: int, lost: int, questions: int) -> tuple[float, float]:
    """Agresti and Min's, for paired proportions: half a question is added to each outcome."""
    count, net = questions + 2, gained - lost
    reach = _Z * math.sqrt(gained + lost + 1 - net**2 / count) / count
    return max(net / count - reach, -1), min(net / count + reach, 1)


def mcnemar(gained: int, lost: int) -> float:
    """The exact two-sided p-value."""
    from scipy.special import bdtr

    return min(2 * float(bdtr(min(gained, lost), gained + lost, 0.5)), 1) if gained + lost else 1.0


def is_right(row: Mapping[str, object]) -> bool:
    return row["prediction"] == row["label"]
