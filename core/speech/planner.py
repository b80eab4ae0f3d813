"""An epoch's batches, as a pure function of the lengths, the rules and the epoch's number."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from ...storage.arrays import concatenated_ranges
from ...storage.errors import InputError
from ...storage.speech.plan import Epoch
from .budgets import Budget, Lengths
from .mixing import Mix
from .ordering import Ordering
from .packing import budget_edges, fewest_batches, sized_edges
from .rules import Rules
from .shuffling import shuffle_between, stream

_TRIALS, _MIXED_TRIALS = 2, 4
# Epochs vary in the batches that randomness adds. With this much spare, few need drawing again.
_HEADROOM = 0.2
# The audio in a mix's epochs varies too: there is room for so many standard deviations more.
_DEVIATIONS = 4
_RETREATS = (1, 0.7, 0.4, 0.1, 0.01, 0)
# Batches are matched by cost among so many neighbouring steps.
_MATCHED_STEPS = 4


class Planner:
    """Durations are positive, and no utterance alone is over a budget. `mix` is as for `Mix`."""

    def __init__(
        self,
        durations: np.ndarray,
        rules: Rules,
        tokens: np.ndarray | None = None,
        mix: np.ndarray | None = None,
    ) -> None:
        self._lengths, self._rules = Lengths(durations, tokens), rules
        self._budget = Budget.of(rules)
        self._count = len(durations) if mix is None else int(mix[:, 2].sum())
        self._mix, self._deviation = None, 0.0
        if mix is not None:
            loads = self._budget.loads(self._lengths)
            parts = [(loads[first:stop], count) for first, stop, count in mix.tolist()]
            self._mix = Mix(mix, rules.seed, sum(own.mean() * count for own, count in parts))
            varying = (own.var() * min(count, len(own)) for own, count in parts if count % len(own))
            self._deviation = sum(varying) ** 0.5
            self._rounds = lru_cache(maxsize=1)(self._rounds)

    @cached_property
    def steps(self) -> int:
        """What trial epochs need, which no epoch of a single corpus exceeds."""
        rules, count, ranks = self._rules, self._count, self._rules.world_size
        if rules.batch_size:
            least = most = -(-count // rules.batch_size)
        else:
            least = most = 0
            for trial in range(_MIXED_TRIALS if self._mix else _TRIALS):
                if self._mix or not trial:
                    least = max(least, self._fewest(self._order(-1 - trial, 0)))
                most = max(least, most, self._fewest(self._order(-1 - trial, rules.randomness)))
            most += int((most - least) * _HEADROOM)
            if self._mix:
                most = max(most, least + 1 + int(_DEVIATIONS * self._deviation))
        self._require_enough(least)
        return min(-(-most // ranks), count // ranks)

    def _require_enough(self, batches: int) -> None:
        ranks = self._rules.world_size
        if -(-batches // ranks) * ranks > self._count:
            raise InputError(
                f"{self._count:,} utterances cannot give each of {ranks:,} ranks the same number "
                "of batches, with none empty and none repeated. Lower --world-size, or allow "
                "larger batches."
            )

    def epoch(self, number: int) -> Epoch:
        rules, ranks = self._rules, self._rules.world_size
        order, edges = self._packed(number)
        sizes, steps = np.diff(edges), (len(edges) - 1) // ranks
        longest = np.maximum.reduceat(self._lengths.durations[order], edges[:-1])
        stages = self._stages(number, edges)
        groups = np.arange(steps) // _MATCHED_STEPS + stages
        if (size := rules.batch_size) and rules.gathers_short(len(order)):
            groups += np.maximum.accumulate(sizes.reshape(-1, ranks).min(axis=1) < size)
        matched = np.lexsort((sizes * self._budget.costs(longest), groups.repeat(ranks)))
        # Within a step too, or the last rank would always get the dearest batch.
        shuffle_between(
            matched, np.arange(0, len(sizes) + 1, ranks), stream(rules.seed, number, "ranks")
        )
        turns, between = np.arange(steps), np.flatnonzero(np.diff(stages, prepend=-1, append=-1))
        shuffle_between(turns, between, stream(rules.seed, number, "steps"))
        dealt = matched.reshape(-1, ranks)[turns].reshape(-1)
        places = concatenated_ranges(edges[dealt], sizes[dealt])
        return Epoch(order[places], np.concatenate([[0], np.cumsum(sizes[dealt])]))

    def _packed(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rules, ranks = self._rules, self._rules.world_size
        if rules.batch_size:
            order = self._order(number, rules.randomness)
            return order, sized_edges(len(order), rules.batch_size, ranks, self.steps)
        batches = self.steps * ranks
        order = next((one for one in self._orders(number) if self._fewest(one) <= batches), None)
        if order is None:  # a mix has drawn far more audio than any trial did
            self._require_enough(needed := self._fewest(order := self._order(number, 0)))
            batches = -(-needed // ranks) * ranks
        return order, budget_edges(self._lengths.at(order), self._budget, batches)

    def _stages(self, number: int, edges: np.ndarray) -> np.ndarray:
        """For each step. Those of a round share one, and a step that spans two has its own."""
        bounds = edges[:: self._rules.world_size]
        if self._mix is None:
            return np.zeros(len(bounds) - 1, np.int64)
        ends = np.cumsum([len(places) for places, _ in self._rounds(number)])
        return ends.searchsorted(bounds[:-1], "right") + ends.searchsorted(bounds[1:] - 1, "right")

    def _fewest(self, order: np.ndarray) -> int:
        return fewest_batches(self._lengths.at(order), self._budget)

    def _orders(self, number: int) -> Iterator[np.ndarray]:
        """Ever less random, down to the order that the steps were counted to hold."""
        for share in _RETREATS:
            yield self._order(number, share * self._rules.randomness)

    def _order(self, number: int, randomness: float) -> np.ndarray:
        if self._mix is None:
            return self._ordering.order(number if randomness else 0, randomness)
        orders = []
        for turn, (places, ordering) in enumerate(self._rounds(number)):
            # Few of a small round's pairs share a round again, so its pools can be narrower.
            share = len(places) / self._count if self._rules.strategy == "pools" else 1
            order = places[ordering.order(number, randomness * share)]
            # To and fro, so that the batch that joins two rounds has like durations.
            orders.append(order[::-1] if turn % 2 else order)
        return np.concatenate(orders)

    def _rounds(self, number: int) -> list[tuple[np.ndarray, Ordering]]:
        rounds = enumerate(self._mix.rounds(number) if self._mix else [])
        return [(own, Ordering(self._lengths.at(own), self._rules, turn)) for turn, own in rounds]

    @cached_property
    def _ordering(self) -> Ordering:
        return Ordering(self._lengths, self._rules)
