"""From each document's length and group to the documents of each split, in their order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....storage.errors import InputError, warn_once
from ....storage.mapping import map_array
from ...copies.crossing import THRESHOLD, find_crossing
from ...copies.finding import find_copies
from ...corpus.job import TextJob
from ...corpus.reading import ReadCorpus
from ..step import Tools
from . import mixing
from .fitting import Layout, best_fit, end_to_end
from .groups import Groups
from .settings import PackSettings


class HeldOut(NamedTuple):
    documents: np.ndarray
    crossing: np.ndarray  # copies, which go into neither split
    pieces: list[str]


@dataclass(frozen=True)
class Planner:
    """It draws places in the corpus's order, so it is all one whether that has been written."""

    settings: PackSettings
    lengths: np.ndarray
    groups: Groups
    weights: Mapping[str, float] | None
    order: np.ndarray  # the document at each place
    keeps_order: bool

    @staticmethod
    def order_of(corpus: ReadCorpus) -> np.ndarray:
        count = len(corpus.documents)
        return (map_array(corpus.order) if corpus.order else np.arange(count)).astype(np.int32)

    def _shuffled(self, among: np.ndarray, purpose: int) -> list[np.ndarray]:
        places, groups = np.flatnonzero(among[self.order]).astype(np.int32), self.groups
        numbers = groups.numbers[self.order]
        return mixing.shuffled_groups(places, numbers, len(groups.names), self._rng(purpose))

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, purpose])

    def _sizes(self, among: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups.numbers, self.lengths * among, len(self.groups.names))

    def hold_out(self, corpus: ReadCorpus, tools: Tools) -> HeldOut:
        """The same share of each group that is trained on, from documents that `dedup` keeps."""
        share, usable = self.settings.validation or 0, self.lengths > 0
        # Of copies the longest stays, and then the first in the order.
        ranks = np.stack([-np.argsort(self.order), self.lengths])
        copies = find_copies(tools.job, corpus, THRESHOLD, tools.crew, ranks)
        sizes, distinct = self._sizes(usable), usable & copies.kept
        wanted = np.minimum(share * sizes, self._sizes(distinct)) * (self._weights(sizes) > 0)
        drawn = mixing.draws(self._shuffled(distinct, 0), self.lengths[self.order], wanted)
        if not any(one.total for one in drawn):  # the share is less than a document
            drawn = [drawn[int(wanted.argmax())]._replace(more=1)]
        documents, held = self._arranged(drawn, 1), np.zeros(len(usable), bool)
        held[documents] = True
        found = find_crossing(tools.job, copies, held, tools.crew)
        if not len(documents := documents[~found.crossing[documents]]):
            raise InputError(
                "All that --validation would hold out has a copy. Give a larger share."
            )
        crossing = np.flatnonzero(found.crossing & usable)
        return HeldOut(documents, crossing, [*copies.pieces, found.name])

    def training(self, among: np.ndarray, job: TextJob) -> np.ndarray:
        sizes = self._sizes(among)
        weights = self._weights(sizes) if sizes.any() else sizes
        for name, weight, size in zip(self.groups.names, weights, sizes, strict=True):
            if weight and not size:
                warn_once(f"{name} has no tokens left to train on, so the others take its share.")
        if not (weights := weights * (sizes > 0)).any():
            raise InputError("No tokens are left to train on. Check --validation and the weights.")
        wanted = mixing.quotas(sizes, weights, self.settings.budget)
        drawn = mixing.draws(self._shuffled(among, 2), self.lengths[self.order], wanted)
        if not (count := sum(one.total for one in drawn)):
            raise InputError(f"--tokens {self.settings.tokens} is less than a document.")
        cuts = int(wanted.sum() // (self.settings.sequence_length or np.inf))
        job.memory(count + cuts, 0)  # repeats and pieces take room as documents do
        return self._arranged(drawn, 3)

    def _weights(self, sizes: np.ndarray) -> np.ndarray:
        if self.weights:
            return np.array([self.weights[name] for name in self.groups.names])
        return mixing.tempered(sizes, self.settings.temperature or 1)

    def _arranged(self, drawn: list[mixing.Draw], purpose: int) -> np.ndarray:
        if self.keeps_order:
            return self.order[mixing.ascending(drawn)]
        return self.order[mixing.interleaved(drawn, self._rng(purpose))]

    def layout(self, documents: np.ndarray) -> Layout:
        if size := self.settings.sequence_length:
            rng = None if self.keeps_order else self._rng(4)
            return best_fit(documents, self.lengths[documents], size, rng)
        return end_to_end(documents, self.lengths[documents])
