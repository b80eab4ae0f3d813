"""How many utterances of given lengths a batch may hold."""

from typing import NamedTuple, Self

import numpy as np

from .rules import Rules


class Lengths(NamedTuple):
    durations: np.ndarray
    tokens: np.ndarray | None = None

    def at(self, places: np.ndarray) -> "Lengths":
        return Lengths(self.durations[places], None if self.tokens is None else self.tokens[places])

    def longest(self, edges: np.ndarray) -> "Lengths":
        """Of each batch."""
        both = (one if one is None else np.maximum.reduceat(one, edges[:-1]) for one in self)
        return Lengths(*both)  # pyright: ignore[reportArgumentType]


class Budget(NamedTuple):
    """One that was not given is infinite. No longer batch may hold more than a shorter one."""

    seconds: float
    quadratic: float
    tokens: float
    # A batch may hold `sizes[i, j]`, for the first edges that its longest lengths do not pass.
    duration_edges: np.ndarray
    token_edges: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, rules: Rules) -> Self:
        limits = rules.max_duration, rules.quadratic_duration, rules.max_tokens
        seconds, quadratic, tokens = (float(limit or np.inf) for limit in limits)
        duration_edges, token_edges, sizes = _bucket_sizes(rules)
        sizes = np.minimum(sizes, rules.max_utterances or rules.batch_size or np.inf)
        return cls(seconds, quadratic, tokens, duration_edges, token_edges, sizes)

    def costs(self, durations: np.ndarray) -> np.ndarray:
        return durations + durations * durations / self.quadratic

    def bucket_sizes(self, lengths: Lengths) -> np.ndarray:
        columns = 0 if lengths.tokens is None else self.token_edges.searchsorted(lengths.tokens)
        return self.sizes[self.duration_edges.searchsorted(lengths.durations), columns]

    def loads(self, lengths: Lengths) -> np.ndarray:
        """The share of a batch that each takes, among others like it."""
        loads = np.maximum(
            self.costs(lengths.durations) / self.seconds, 1 / self.bucket_sizes(lengths)
        )
        if lengths.tokens is None:
            return loads
        return np.maximum(loads, np.maximum(lengths.tokens, 1) / self.tokens)  # never 0


def _bucket_sizes(rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lengths have the size of the first bucket that holds them, as in NeMo, or 0 if none does."""
    buckets = sorted((seconds, tokens or np.inf, size) for seconds, tokens, size in rules.buckets)
    table = np.array(buckets or [(np.inf,) * 3], np.float64)
    durations, tokens = (np.union1d(table[:, column], [np.inf]) for column in (0, 1))
    sizes = np.zeros((len(durations), len(tokens)))
    for seconds, most, size in table[::-1]:
        sizes[np.ix_(durations <= seconds, tokens <= most)] = size
    # A part of a batch must fit too, whatever order the measured sizes are in.
    return durations, tokens, np.minimum.accumulate(np.minimum.accumulate(sizes), axis=1)
