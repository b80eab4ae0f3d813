"""An order of utterances in which neighbours have like lengths, and change with the epoch."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from .budgets import Budget, Lengths
from .pools import Pools
from .rules import Rules
from .shuffling import noisy_order, shuffle_between, stable_order, stream, uniforms

_GOLDEN = 0.6180339887498949  # a step that leaves each epoch's phase far from the recent ones
_ROOT_TWO = 0.41421356237309515  # the same for a second phase
# With transcripts, pools are cut twice and two paddings count, so each cut is as if for more
# randomness. These gave the least padding for their repeated pairs on three corpora.
_STRIP_RANDOMNESS, _TOKEN_RANDOMNESS = 10.0, 2.0


class Ordering:
    """`names` tell its random numbers from those of the epoch's other orderings."""

    def __init__(self, lengths: Lengths, rules: Rules, *names: object) -> None:
        self._lengths, self._rules, self._names = lengths, rules, names
        self._sorted = stable_order(lengths.durations)

    def order(self, number: int, randomness: float) -> np.ndarray:
        rules, tokens = self._rules, self._lengths.tokens
        key = stream(rules.seed, number, "order", *self._names)
        if randomness == 0 and tokens is None:
            return self._sorted
        if rules.strategy == "semi-sorted":
            return noisy_order(self._lengths.durations, randomness, key)
        first = uniforms(stream(rules.seed, "phase"), 1)[0]
        order, phase = self._sorted.copy(), (first + number * _GOLDEN) % 1
        if tokens is None:
            shuffle_between(order, self._pools.edges(randomness, phase), key)
            return order
        strips = self._pools.edges(max(randomness, 0.1) * _STRIP_RANDOMNESS, phase)
        for strip, (start, stop) in enumerate(pairwise(strips.tolist())):
            phase = (first + number * _ROOT_TWO + strip * _GOLDEN) % 1
            own = self._by_tokens(order[start:stop], randomness, phase, stream(int(key), strip))
            # To and fro, so that the batch that joins two strips has like transcripts.
            order[start:stop] = own[::-1] if strip % 2 else own
        return order

    def _by_tokens(
        self, strip: np.ndarray, randomness: float, phase: float, key: np.uint64
    ) -> np.ndarray:
        tokens = self._lengths.tokens
        assert tokens is not None
        if randomness == 0:
            return strip[stable_order(tokens[strip])]
        # The noise only breaks ties.
        strip = strip[stable_order(tokens[strip] + uniforms(stream(int(key), "ties"), len(strip)))]
        loads, counted = self._loads[strip], np.maximum(tokens[strip], 1.0)
        # A strip's pools weigh shares of its own, and short utterances have most of all pairs.
        all_pairs, all_tokens = self._totals
        pairs = (1 / loads).sum() / all_pairs + len(strip) / len(tokens)
        weight = _TOKEN_RANDOMNESS * pairs / (2 * counted.sum() / all_tokens)
        shuffle_between(strip, Pools(counted, 0, 0, loads).edges(randomness * weight, phase), key)
        return strip

    @cached_property
    def _loads(self) -> np.ndarray:
        return Budget.of(self._rules).loads(self._lengths)

    @cached_property
    def _totals(self) -> tuple[float, float]:
        """Of the partners in a batch, and of the tokens."""
        tokens = self._lengths.tokens
        return (1 / self._loads).sum(), 0 if tokens is None else np.maximum(tokens, 1).sum()

    @cached_property
    def _pools(self) -> Pools:
        rules, ascending = self._rules, self._lengths.durations[self._sorted]
        others = rules.max_utterances, rules.quadratic_duration, rules.max_tokens, rules.buckets
        loads = self._loads[self._sorted] if any(others) else None
        return Pools(ascending, rules.max_duration or 0, rules.batch_size or 0, loads)
