"""The words of the questions whose rewordings are sought, each weighted by its rarity.

A weight is the natural logarithm of how many of a benchmark's items there are for each that has the
word. Only a benchmark's own items count, so that no result depends on what else is in a run.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from ...storage.ragged import Ragged
from ..text import sieve
from .catalogue import CHOICE, QUESTION, Catalogue
from .letters import letters_of
from .numbers import NUMBER_WORDS
from .sizes import COMMON_WORDS
from .stems import NUMBER, StemIndex

_LEAST_WEIGHT, _MOST_WEIGHT = 0.01, 7.0
_WORDS = 15, 150  # of an item. A longer one is mostly a passage that stands elsewhere too
_LETTERS_A_WORD = 3.5  # at least. In a script without spaces, each character passes for one
_TEMPLATE_HOLDERS = 3
_PRIOR_ITEMS = 200  # a small benchmark says little of what is rare
_PROBES, _PROBE_WEIGHT = 16, 2.0
_MOST_PROBED = 64  # items for one stem, which bounds the work for a word of the corpus
_PROBE_SHARES, _LEAST_PROBE_WEIGHT = (0.18, 0.4), 6.0  # for an item with numbers, and without


def _stems_of(words: Iterable[str]) -> list[int]:
    return letters_of(Ragged.of_strings(words)).stems.tolist()


@cache
def _common_stems() -> frozenset[int]:
    return frozenset(_stems_of(COMMON_WORDS))


@cache
def _in_digits() -> dict[int, int]:
    """The stems of numbers' names, with those of their digits. Of two alike, the first wins."""
    words = [*reversed(NUMBER_WORDS)]
    return dict(zip(_stems_of(words), _stems_of(str(NUMBER_WORDS[w]) for w in words), strict=True))


def _is_number(stem: int) -> bool:
    return stem in _in_digits() or stem.to_bytes(8, "big").lstrip(b"\0")[:1].isdigit()


def _usual_rate(stem: int) -> float:
    """In what share of any questions it is to be expected."""
    return 0.5 if stem < 1 << 16 or stem in _common_stems() else 0.02 if stem < 1 << 24 else 0


class Vocabulary:
    def __init__(self, catalogue: Catalogue) -> None:
        read, count = catalogue.batch.read, len(catalogue.items)
        sizes, asks = np.diff(read.firsts), np.isin(catalogue.roles, (QUESTION, CHOICE))
        taken, digits = np.repeat(asks, sizes), _in_digits()
        every = np.r_[read.stems[taken], np.array([*digits, *digits.values()], np.uint64)]
        distinct, places = np.unique(every, return_inverse=True)
        self._places = {stem: place for place, stem in enumerate(distinct.tolist())}
        same = np.array([self._places[digits.get(stem, stem)] for stem in self._places], np.int32)
        are_numbers = np.array(list(map(_is_number, self._places)))
        stems = same[places[: taken.sum()]]
        # Only the question's own numbers must be there, but for those that come and go.
        is_asked = np.repeat(catalogue.roles == QUESTION, sizes)[taken]
        is_slight = np.isin(distinct, _stems_of(["0", "00", "000", "1"]))
        counts = ~are_numbers[stems] | (is_asked & ~is_slight[stems])
        pairs = (np.repeat(catalogue.owners, sizes)[taken] * len(distinct) + stems)[counts]
        pairs.sort()
        items, stems = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], len(distinct))
        self._benchmarks, rates = (
            catalogue.benchmarks,
            np.array(list(map(_usual_rate, self._places))),
        )
        self._weights = np.empty((self._benchmarks[-1] + 1, len(distinct)), np.float32)
        for number, weights in enumerate(self._weights):
            own = (self._benchmarks == number) & (catalogue.twins == np.arange(count))
            holders = np.bincount(stems[own[items]], minlength=len(distinct))
            weights[:] = np.where(are_numbers, NUMBER, _weights(holders, own.sum(), rates))
        sought = _are_sought(catalogue, asks)[items]
        items, stems = items[sought], stems[sought]
        held = items, stems, self._weights[self._benchmarks[items], stems]
        self.index = _index(distinct, same, count, *held)

    def weights(self, item: int, stems: Iterable[int]) -> dict[int, float]:
        """In that item's benchmark. Numbers have none."""
        own, found = self._weights[self._benchmarks[item]].data, {}
        for stem in stems:
            if (place := self._places.get(stem)) is not None:
                found[stem] = own[place]
            elif not _is_number(stem):
                found[stem] = -math.log(rate) if (rate := _usual_rate(stem)) else _MOST_WEIGHT
        return {stem: weight for stem, weight in found.items() if weight != NUMBER}


def _weights(holders: np.ndarray, items: int, rates: np.ndarray) -> np.ndarray:
    holders = np.maximum(holders, 1)
    expected = (items + _PRIOR_ITEMS) / (holders + _PRIOR_ITEMS * rates)
    seen = np.where(holders >= _TEMPLATE_HOLDERS, (items + 1) / holders, np.inf)
    rarity = np.min([expected, seen, 1 / (rates + 1e-9)], axis=0)
    return np.log(rarity).clip(_LEAST_WEIGHT, _MOST_WEIGHT)


def _are_sought(catalogue: Catalogue, asks: np.ndarray) -> np.ndarray:
    """Items that a template makes are rewordings of each other, and of all that it may yet make."""

    def total(values: np.ndarray, among: np.ndarray = asks) -> np.ndarray:
        return np.bincount(catalogue.owners[among], values[among], len(catalogue.items))

    def runs(holders: int) -> np.ndarray:
        sums = np.cumsum(np.r_[False, catalogue.holders >= holders], dtype=np.int32)
        return total(np.diff(sums[catalogue.edges]), catalogue.roles == QUESTION)

    letters, words = total(np.diff(catalogue.edges)), total(np.diff(catalogue.batch.read.firsts))
    words = np.minimum(words, letters / _LETTERS_A_WORD)
    return (2 * runs(_TEMPLATE_HOLDERS) < runs(1)) & (words >= _WORDS[0]) & (words <= _WORDS[1])


def _index(
    distinct: np.ndarray,
    same: np.ndarray,
    count: int,
    items: np.ndarray,
    stems: np.ndarray,
    weights: np.ndarray,
) -> StemIndex:
    order = np.lexsort([-weights, items])
    items, stems, weights = items[order], stems[order].astype(np.int32), weights[order]
    edges = np.searchsorted(items, np.arange(count + 1))
    is_probe = (np.arange(len(items)) - edges[items] < _PROBES) & (weights >= _PROBE_WEIGHT)
    # Of the items that share a stem, it stays a probe for those that have the fewest rarer ones.
    probes = np.flatnonzero(is_probe)
    probes = probes[np.lexsort([probes - edges[items[probes]], stems[probes]])]
    places = np.arange(len(probes)) - np.searchsorted(stems[probes], stems[probes])
    probes = probes[(places < _MOST_PROBED) | (probes - edges[items[probes]] < 3)]
    has_numbers = np.bincount(items[weights == NUMBER], minlength=count) > 0
    needed = np.where(has_numbers, *_PROBE_SHARES) * np.bincount(
        items[probes], weights[probes], count
    )
    order = np.argsort(keys := distinct * sieve.SPREAD)
    sieve.add_all(bits := sieve.empty_sieve(len(keys), 1 << 30), keys)
    return StemIndex(
        bits,
        keys[order],
        same[order],
        np.searchsorted(stems[probes], np.arange(len(keys) + 1)),
        items[probes].astype(np.int32),
        weights[probes],
        np.maximum(needed, _LEAST_PROBE_WEIGHT).astype(np.float32),
        edges,
        stems,
        weights,
    )
