"""An epoch's batches, as a pure function of the durations, the rules and the epoch's number."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...storage.arrays import concatenated_ranges
from ...storage.errors import InputError
from ...storage.speech.plan import Epoch
from .packing import budget_edges, fewest_batches, sized_edges
from .pools import Pools
from .shuffling import noisy_order, permutation, shuffle_between, stable_order, stream, uniforms

_GOLDEN = 0.6180339887498949  # a step that leaves each epoch's phase far from the recent ones
_TRIALS = 2
# Epochs vary in the batches that randomness adds. With this much spare, few need drawing again.
_HEADROOM = 0.2
_RETREATS = (1, 0.7, 0.4, 0.1, 0.01)
# Batches are matched by cost among so many neighbouring steps.
_MATCHED_STEPS = 4


@dataclass(frozen=True)
class Rules:
    max_duration: float | None
    batch_size: int | None
    world_size: int = 1
    seed: int = 42
    strategy: str = "pools"
    randomness: float = 1.0  # for semi-sorted, the randomization factor

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        pools = settings["strategy"] == "pools"
        given = settings["randomness" if pools else "randomization_factor"]
        names = "max_duration", "batch_size", "world_size", "seed", "strategy"
        default = 1.0 if pools else 0.1
        return cls(
            **{n: settings[n] for n in names}, randomness=default if given is None else given
        )


class Planner:
    """Durations are positive, and none is over the budget."""

    def __init__(self, durations: np.ndarray, rules: Rules) -> None:
        self._durations = durations
        self._rules = rules
        self._sorted = stable_order(durations)

    @cached_property
    def steps(self) -> int:
        """What trial epochs need, which no real epoch is allowed to exceed."""
        rules, count, ranks = self._rules, len(self._durations), self._rules.world_size
        if rules.max_duration is None:
            least = most = -(-count // (rules.batch_size or 1))
        else:
            trials = (self._order(-1 - n, rules.randomness) for n in range(_TRIALS))
            least = self._fewest(self._sorted)
            most = max(least, *map(self._fewest, trials))
            most += int((most - least) * _HEADROOM)
        if -(-least // ranks) * ranks > count:
            raise InputError(
                f"{count:,} utterances cannot give each of {ranks:,} ranks the same number of "
                "batches, with none empty and none repeated. Lower --world-size, or allow larger "
                "batches."
            )
        return min(-(-most // ranks), count // ranks)

    def epoch(self, number: int) -> Epoch:
        rules, ranks = self._rules, self._rules.world_size
        batches = self.steps * ranks
        if rules.max_duration is None:
            order = self._order(number, rules.randomness)
            edges = sized_edges(len(order), rules.batch_size or 1, ranks, self.steps)
        else:
            order = next(order for order in self._orders(number) if self._fewest(order) <= batches)
            edges = budget_edges(self._durations[order], rules.max_duration, batches)
        sizes = np.diff(edges)
        costs = sizes * np.maximum.reduceat(self._durations[order], edges[:-1])
        matched = np.lexsort((costs, np.arange(batches) // (_MATCHED_STEPS * ranks)))
        # Within a step too, or the last rank would always get the dearest batch.
        shuffle_between(
            matched, np.arange(0, batches + 1, ranks), stream(rules.seed, number, "ranks")
        )
        steps = permutation(stream(rules.seed, number, "steps"), self.steps)
        dealt = matched.reshape(-1, ranks)[steps].reshape(-1)
        places = concatenated_ranges(edges[dealt], sizes[dealt])
        return Epoch(order[places], np.concatenate([[0], np.cumsum(sizes[dealt])]))

    def _fewest(self, order: np.ndarray) -> int:
        return fewest_batches(self._durations[order], self._rules.max_duration or 0.0)

    def _orders(self, number: int) -> Iterator[np.ndarray]:
        """Ever less random, down to the exact sort, which always fits."""
        for share in _RETREATS:
            yield self._order(number, share * self._rules.randomness)
        yield self._sorted

    def _order(self, number: int, randomness: float) -> np.ndarray:
        rules = self._rules
        key = stream(rules.seed, number, "order")
        if randomness == 0:
            return self._sorted
        if rules.strategy == "semi-sorted":
            return noisy_order(self._durations, randomness, key)
        phase = (uniforms(stream(rules.seed, "phase"), 1)[0] + number * _GOLDEN) % 1
        order = self._sorted.copy()
        shuffle_between(order, self._pools.edges(randomness, phase), key)
        return order

    @cached_property
    def _pools(self) -> Pools:
        rules = self._rules
        return Pools(self._durations[self._sorted], rules.max_duration or 0, rules.batch_size or 0)
