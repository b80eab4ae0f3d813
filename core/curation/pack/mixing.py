"""Which documents are written, how often, and in what order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """Of one group: all its documents so many times, and then the first few."""

    documents: np.ndarray  # shuffled
    passes: int
    more: int

    @property
    def total(self) -> int:
        return self.passes * len(self.documents) + self.more


def shuffled_groups(
    documents: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """These documents, for each of `count` groups."""
    shuffled = rng.permutation(documents)
    own = groups[shuffled]
    edges = np.cumsum(np.bincount(own, minlength=count))[:-1]
    return np.split(shuffled[np.argsort(own, kind="stable")], edges)


def tempered(sizes: np.ndarray, temperature: float) -> np.ndarray:
    return (sizes / sizes.max()) ** (1 / temperature)


def quotas(sizes: np.ndarray, weights: np.ndarray, budget: int | None) -> np.ndarray:
    """In tokens. With no budget, as many as there can be before a group would repeat."""
    shares = weights / weights.sum()
    total = budget or (sizes[shares > 0] / shares[shares > 0]).min()
    return np.rint(shares * total)


def draws(groups: Sequence[np.ndarray], lengths: np.ndarray, wanted: np.ndarray) -> list[Draw]:
    """Each group ends within a document of what is wanted of it, and so do all together."""
    found, owed = [], 0
    for documents, quota in zip(groups, map(int, wanted), strict=True):
        ends = np.r_[0, np.cumsum(lengths[documents], dtype=np.int64)]
        passes, rest = divmod(quota, max(int(ends[-1]), 1))
        more = int(ends.searchsorted(rest, "right")) - 1
        if ends[more] < rest and more < len(documents):
            more += int(ends[more + 1] + ends[more] < 2 * (rest + owed))
        owed += rest - int(ends[more])
        found.append(Draw(documents, passes, more))
    return found


def interleaved(drawn: Sequence[Draw], rng: np.random.Generator) -> np.ndarray:
    """At random, but each group goes through one pass before it starts the next."""
    mixed = np.empty(sum(one.total for one in drawn), np.int32)
    slots = rng.permutation(np.arange(len(mixed), dtype=np.int32))
    edges = np.cumsum([one.total for one in drawn])[:-1]
    for (documents, passes, more), own in zip(drawn, np.split(slots, edges), strict=True):
        whole = np.tile(documents, (passes, 1))
        if whole.size:
            rng.permuted(whole, axis=1, out=whole)
        mixed[np.sort(own)] = np.r_[whole.ravel(), documents[:more]]
    return mixed


def ascending(drawn: Sequence[Draw]) -> np.ndarray:
    """Each document once, then those that come twice, and so on."""
    documents = np.concatenate([one.documents for one in drawn])
    each = (one.passes + (np.arange(len(one.documents)) < one.more) for one in drawn)
    order = np.argsort(documents)
    times = np.concatenate(list(each))[order]
    turns = np.arange(times.sum()) - np.repeat(np.cumsum(times) - times, times)
    return np.repeat(documents[order], times)[np.argsort(turns, kind="stable")]
