"""Each query's negatives, by a search under a ceiling of its own."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ....storage.arrays import Computed, spans
from ....storage.corpus.maps import IndexPiece
from ....storage.curation.mined import MinedPiece
from ....storage.errors import InputError, first_line
from ....storage.folder.pieces import PieceList
from ....storage.hashing import fingerprint, short_keys
from ....storage.progress import Advance, unwatched
from ...compute.own_device import own_device
from ...job.crew import Crew
from ...search.brute_force import pair_scores
from ...search.centroids import Centroids
from ...search.clustered.streaming import StreamedLists
from ...search.exact import search_all
from ...search.join import Join, TopK
from ...search.limits import PIECE_OPERATIONS
from .copies import copies_of_positives
from .plan import Mining
from .settings import NegativesSettings

_MOST_PIECE_SLOTS = 1 << 22
_RESCORED_QUERIES = 512  # in a piece
_RESCORED_AT_ONCE = 1 << 14
_DEEPEST = 1024  # candidates that a cross-encoder scores for one query, unless the range is longer
_LEAST_DEPTH = 16  # enough to show whether a positive has a template

Found = tuple[np.ndarray, np.ndarray]  # ids and scores, the best first, and then -1 and -inf


def mine(mining: Mining, crew: Crew) -> list[tuple[slice, MinedPiece]]:
    job, count = mining.job, len(mining.pairs.queries)
    share = mining.lists.probes / mining.lists.count if mining.lists else 1
    operations = 2 * share * np.prod(mining.passages.vectors.shape)
    by_time = PIECE_OPERATIONS[job.devices[0].partition(":")[0]] // operations
    by_memory = min(mining.memory // 256, _MOST_PIECE_SLOTS) // (
        max(mining.last_rank, _LEAST_DEPTH) + mining.most_positives
    )
    size = (
        _RESCORED_QUERIES
        if job.cross_encoder
        else min(by_time, by_memory, -(-count // crew.shards()))
    )
    parts = list(spans(count, max(int(size), 1)))
    names = crew.each("mine", _mine_rows, mining, over=parts, total=count, unit="queries")
    return [(rows, MinedPiece(job.root, name)) for rows, name in zip(parts, names, strict=True)]


def _mine_rows(mining: Mining, rows: slice, advance: Advance) -> str:
    job, lists = mining.job, mining.lists
    effort = [lists.homes, lists.probes, job.settings.recall] if lists else []
    name = fingerprint(*mining.key, rows.start, rows.stop, *effort)
    if (piece := MinedPiece.named(job.root, name)).is_intact():
        advance(rows.stop - rows.start)
        return piece.name
    search = (_Rescoring if job.cross_encoder else _Search)(mining, rows, advance)
    ids, scores = _drawn(
        job.settings, short_keys(mining.pairs.queries.text_keys[rows]), search.allowed()
    )
    return piece.write(
        negatives=ids,
        scores=scores,
        positive_scores=search.positive_scores,
        copies=search.copies,
        first_copies=search.first_copies,
        templated=search.templated,
        candidates=search.candidates,
    ).name


class _Search:
    def __init__(self, mining: Mining, rows: slice, advance: Advance) -> None:
        self._mining, self._rows, self._advance = mining, rows, advance
        self._queries, self._positives = (
            np.arange(rows.start, rows.stop),
            mining.pairs.positives.part(rows),
        )
        self._backend = mining.open_backend()
        measured = mining.measured_rows if mining.lists else self._queries[:0]
        self._measured = measured[(measured >= rows.start) & (measured < rows.stop)]
        self.candidates = np.full((len(self._measured), mining.candidates), -1)
        owners = np.repeat(self._queries, self._positives.lengths)
        self.positive_scores = self._scores(owners, self._positives.values).astype(np.float32)
        self._ceilings = mining.ceilings(rows, self.positive_scores)
        shape = len(self._queries), mining.last_rank
        self._found = np.full(shape, -1), np.full(shape, -np.inf, np.float32)
        self.copies, self.first_copies = np.zeros(shape[0], int), np.full(shape[0], -1)
        self.templated = np.zeros(shape[0], bool)

    def _scores(self, queries: np.ndarray, passages: np.ndarray) -> np.ndarray:
        return pair_scores(self._mining.join(), queries, passages[:, None])[:, 0]

    def _nearest(self, join: Join, queries: np.ndarray, depth: int, advance: Advance) -> TopK:
        """Of ascending queries. One that its lists leave short is searched exactly."""
        mining, backend = self._mining, self._backend
        if not (lists := mining.lists):
            return search_all(backend, join, queries, depth, advance)
        pieces = [IndexPiece(mining.job.root, name) for name in lists.homes]
        homes = PieceList(pieces, [len(one.homes) for one in pieces]).stacked(IndexPiece.homes)
        centroids = Centroids.stored(mining.job.root, lists.trained)
        streamed = StreamedLists(backend, centroids, homes, lists.probes)
        top = streamed.top_k(join, queries, depth, advance)
        if len(short := np.flatnonzero(top.ids[:, -1] < 0)):
            top.put(short, search_all(backend, join, queries[short], depth))
        if len(own := np.flatnonzero(np.isin(queries, self._measured))):
            first = mining.first_candidates(queries[own], top.ids[own])
            self.candidates[self._measured.searchsorted(queries[own]), : first.shape[1]] = first
        return top

    def allowed(self) -> Found:
        """The best that are within the limits, up to the last rank."""
        join = self._mining.join(
            Computed(self._rows.stop, lambda ids: self._ceilings[ids - self._rows.start])
        )
        # Room for every passage that is barred, rounded up so that there are few searches.
        spare = 1 << np.ceil(np.log2(self._positives.lengths + 1)).astype(int)
        for more in np.unique(spare).tolist():
            own = np.flatnonzero(spare == more)
            depth = max(self._mining.last_rank, _LEAST_DEPTH) + more
            own = self._search(join, own, depth, self._advance)
            while len(own):
                own = self._search(join, own, depth := 4 * depth, unwatched)
        return self._found

    def _search(self, join: Join, own: np.ndarray, depth: int, advance: Advance) -> np.ndarray:
        """Returns the queries that copies have left short, and that may find more further down."""
        depth, least = min(depth, len(join.targets)), self._mining.job.settings.min_score
        goes_on = np.zeros(len(own), bool)
        for part in spans(len(own), max(_MOST_PIECE_SLOTS // depth, 1)):
            top = self._nearest(join, self._queries[own[part]], depth, advance)
            self._keep(own[part], top.ids, top.scores)
            goes_on[part] = (top.ids[:, -1] >= 0) & (least is None or top.scores[:, -1] >= least)
        return own[goes_on & (self._found[0][own, -1] < 0) & (depth < len(join.targets))]

    def _keep(self, own: np.ndarray, ids: np.ndarray, scores: np.ndarray) -> None:
        mining, queries = self._mining, self._queries[own]
        least = mining.job.settings.min_score
        fits = scores <= self._ceilings[own, None].astype(np.float32)
        fits &= ~mining.pairs.barred(queries, ids) & (least is None or scores >= least)
        ids, scores = _best_first(ids, scores, fits)
        copies, self.templated[own] = copies_of_positives(
            mining.pairs, queries, ids, mining.last_rank
        )
        self.copies[own] = copies.sum(axis=1)
        first = ids[np.arange(len(own)), copies.argmax(axis=1)]
        self.first_copies[own] = np.where(copies.any(axis=1), first, -1)
        for kept, values in zip(self._found, _best_first(ids, scores, ~copies), strict=True):
            kept[own, : values.shape[1]] = values[:, : mining.last_rank]


def _best_first(ids: np.ndarray, scores: np.ndarray, fits: np.ndarray) -> Found:
    ids, scores = np.where(fits, ids, -1), np.where(fits, scores, -np.inf)
    order = np.argsort(-scores, axis=1, kind="stable")
    return np.take_along_axis(ids, order, axis=1), np.take_along_axis(scores, order, axis=1)


class _Rescoring(_Search):
    """The nearest are scored again, and twice as many for a query that is then short."""

    def _scores(self, queries: np.ndarray, passages: np.ndarray) -> np.ndarray:
        job, pairs, scores = (
            self._mining.job,
            self._mining.pairs,
            np.empty(len(queries), np.float32),
        )
        assert job.cross_encoder
        device = own_device(job.devices[0])
        predict = _cross_encoder(job.cross_encoder, device, job.settings.trust_remote_code)
        for part in spans(len(queries), _RESCORED_AT_ONCE):
            texts = (
                pairs.queries.text_bytes(queries[part]),
                pairs.passages.text_bytes(passages[part]),
            )
            scores[part] = predict(list(zip(*(one.strings() for one in texts), strict=True)))
        return scores

    def allowed(self) -> Found:
        mining, join = self._mining, self._mining.join()
        depth, own = mining.range_max + mining.most_positives + 1, np.arange(len(self._queries))
        last = mining.job.settings.range_min + mining.job.settings.num_negatives - 1
        scores = np.empty((len(own), 0), np.float32)
        while len(own):
            queries = self._queries[own]
            ids = self._nearest(join, queries, min(depth, len(join.targets)), unwatched).ids
            new = np.full((len(own), ids.shape[1] - scores.shape[1]), -np.inf, np.float32)
            wanted = ~mining.pairs.barred(queries, further := ids[:, scores.shape[1] :])
            new[wanted] = self._scores(queries[wanted.nonzero()[0]], further[wanted])
            self._keep(own, ids, scores := np.hstack([scores, new]))
            goes_on = (self._found[0][own, last] < 0) & (depth < min(_DEEPEST, len(join.targets)))
            self._advance(int((~goes_on).sum()))
            own, scores, depth = own[goes_on], scores[goes_on], min(2 * depth, _DEEPEST)
        return self._found


@lru_cache(maxsize=1)
def _cross_encoder(model: tuple[Path, str], device: str, trusted: bool) -> Callable[..., Any]:
    from sentence_transformers import CrossEncoder

    try:
        loaded: Any = CrossEncoder(str(model[0]), device=device, trust_remote_code=trusted)
    except Exception as error:  # each kind of broken file raises its own type
        raise InputError(f"Cannot load --cross-encoder {model[0]}: {first_line(error)}") from error
    # transformers marks each weight that it has read, and fills the others at random.
    is_whole = all(getattr(one, "_is_hf_initialized", False) for one in loaded.model.parameters())
    if loaded.num_labels != 1 or not is_whole:
        raise InputError(f"--cross-encoder {model[0]} is not trained to give a pair one score.")
    return lambda pairs: loaded.predict(pairs, show_progress_bar=False)


def _drawn(settings: NegativesSettings, keys: np.ndarray, found: Found) -> Found:
    """The draw depends on the query's text and the seed alone, however the work is cut."""
    ids, scores = (one[:, settings.range_min :] for one in found)
    if settings.sampling_strategy == "random":
        slots = np.arange(ids.shape[1])
        lots = [
            np.random.default_rng([settings.seed, key]).permutation(slots)
            for key in keys.view(np.uint64).tolist()
        ]
        chosen = np.argsort(np.where(ids >= 0, lots, len(slots)), axis=1)[
            :, : settings.num_negatives
        ]
        ids, scores = (np.take_along_axis(one, np.sort(chosen), axis=1) for one in (ids, scores))
    return ids, scores
