"""What is mined: the vectors, the ranks to choose from, and each query's ceiling."""

from dataclasses import dataclass

import numpy as np

from ....storage.arrays import Computed
from ...search.backend import Backend, open_backend
from ...search.brute_force import pair_scores
from ...search.join import Join, Side
from ...search.recall import sample_rows, sample_size
from .job import NegativesJob
from .pairs import Pairs
from .vectors import Embedded

_RULE = 2  # of what is barred; in each piece's name
_USUAL_POSITIVES = 32  # a query with more does not make every other query's search deeper
_LIMITS = {"num_negatives", "range_min", "range_max", "max_score", "min_score", "seed"}
_LIMITS |= {"absolute_margin", "relative_margin", "sampling_strategy"}


@dataclass(frozen=True)
class Lists:
    """Of the passages, for a clustered search."""

    trained: str
    homes: list[str]
    count: int
    probes: int


@dataclass(frozen=True)
class Mining:
    job: NegativesJob
    pairs: Pairs
    queries: Embedded
    passages: Embedded
    memory: int
    most_positives: int
    lists: Lists | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """All that decides the true negatives."""
        sources, job = (self.queries.links, self.passages.links, self.pairs.table.name), self.job
        rules = job.settings.model_dump(include=_LIMITS), job.cross_encoder and job.cross_encoder[1]
        return sources, rules, _RULE

    @property
    def range_max(self) -> int:
        """Unless it is given, as sentence-transformers sets it."""
        asked = self.job.settings
        limits = [asked.absolute_margin, asked.relative_margin, asked.max_score]
        limits += [asked.min_score] if asked.cross_encoder else []
        wanted = asked.num_negatives * (10 if any(one is not None for one in limits) else 1)
        return asked.range_max or asked.range_min + wanted + self.most_positives

    @property
    def last_rank(self) -> int:
        """The end of the ranks from which negatives come."""
        asked = self.job.settings
        return (
            self.range_max
            if asked.sampling_strategy == "random"
            else asked.range_min + asked.num_negatives
        )

    @property
    def candidates(self) -> int:
        """So many of each query's nearest passages count for the recall."""
        return min(
            self.range_max if self.job.cross_encoder else self.last_rank, len(self.pairs.passages)
        )

    @property
    def measured_rows(self) -> np.ndarray:
        """The queries on which the recall is measured."""
        assert self.lists
        size = 2 * sample_size(self.job.settings.recall)
        return sample_rows(len(self.pairs.queries), size, [2, self.lists.probes])

    def first_candidates(self, queries: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Of these ascending queries' nearest passages, without those that are barred."""
        nearest = np.where(self.pairs.barred(queries, nearest), -1, nearest)
        order = np.argsort(nearest < 0, axis=1, kind="stable")[:, : self.candidates]
        return np.take_along_axis(nearest, order, axis=1)

    def open_backend(self) -> Backend:
        return open_backend(self.job.devices[0], self.passages.vectors.shape[1], self.memory)

    def join_for(self, sample: np.ndarray) -> Join:
        """With the ceilings of these ascending queries, unless those are a cross-encoder's."""
        if self.job.cross_encoder:
            return self.join()
        ceilings, plain = np.empty(len(sample)), self.join()
        for place, row in enumerate(sample.tolist()):
            scores = pair_scores(plain, np.array([row]), self.pairs.positives[row][None])[0]
            [ceilings[place]] = self.ceilings(slice(row, row + 1), scores.astype(np.float32))
        return self.join(Computed(sample[-1] + 1, lambda ids: ceilings[sample.searchsorted(ids)]))

    def join(self, row_ceilings: Computed | None = None) -> Join:
        queries, passages = self.queries.vectors, self.passages.vectors
        groups = (
            np.broadcast_to(np.int64(n), len(one)) for n, one in enumerate((queries, passages))
        )
        asking, found = map(Side, (queries, passages), groups)
        return Join(asking, found, row_ceilings=row_ceilings)

    def ceilings(self, rows: slice, positive_scores: np.ndarray) -> np.ndarray:
        asked = self.job.settings
        lowest = np.minimum.reduceat(positive_scores, self.pairs.positives.part(rows).offsets[:-1])
        limits = [np.full(len(lowest), np.inf if asked.max_score is None else asked.max_score)]
        if asked.absolute_margin is not None:
            limits.append(lowest - asked.absolute_margin)
        if asked.relative_margin is not None:
            limits.append(lowest - np.abs(lowest) * asked.relative_margin)
        return np.min(limits, axis=0)


def plan_mining(
    job: NegativesJob, pairs: Pairs, queries: Embedded, passages: Embedded, memory: int
) -> Mining:
    most = min(int(pairs.positives.lengths.max()), _USUAL_POSITIVES)
    return Mining(job, pairs, queries, passages, memory, most)
