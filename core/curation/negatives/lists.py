"""Where exact search would take too long: the passages' lists, and how many a query probes."""

from dataclasses import replace

import numpy as np

from ....storage.corpus.maps import CentroidPiece, IndexPiece, SearchTuning, TuningPiece
from ....storage.hashing import fingerprint
from ....storage.progress import Advance
from ...embed.loaded import load_encoder
from ...job.crew import Crew, even_parts
from ...search.centroids import Centroids
from ...search.choice import Workload, choose_automatically
from ...search.clustered.tuning import MOST_SCANNED, ProbeNeeds, more_probes, train_lists
from ...search.recall import sample_rows, tuning_size
from .plan import Lists, Mining

_ASSIGNED_ROWS = 1 << 20


def with_lists(mining: Mining, crew: Crew) -> Mining:
    """It is left exact where that is cheap, or where lists would be no faster."""
    settings, passages = mining.job.settings, len(mining.pairs.passages)
    if settings.search == "exact" or settings.recall == 1:
        return mining
    if settings.search == "auto" and crew.one("choose-search", _is_exact_cheap, mining):
        return mining
    trained = crew.one("train", _train, mining)
    tuning = crew.one("tune", _tune, mining, trained)
    crew.progress.note(f"Searching {tuning.description}.")
    if not tuning.probes:
        return mining
    parts = even_parts(passages, -(-passages // _ASSIGNED_ROWS))
    homes = crew.each("index", _assign, mining, trained, over=parts, total=passages, unit="vectors")
    count = len(CentroidPiece(mining.job.root, trained).centroids)
    return replace(mining, lists=Lists(trained, homes, count, tuning.probes))


def with_more_probes(mining: Mining, reached: float, crew: Crew) -> Mining:
    """Exact search comes last."""
    assert mining.lists
    crew.progress.note(f"The recall is {reached:.4f}, short of {mining.job.settings.recall}.")
    lists = replace(mining.lists, probes=more_probes(mining.lists.probes))
    return replace(mining, lists=lists if lists.probes <= MOST_SCANNED * lists.count else None)


def _is_exact_cheap(mining: Mining) -> bool:
    job, sides = mining.job, (mining.pairs.queries, mining.pairs.passages)
    work = Workload(len(sides[0]), len(sides[1]), mining.join().dimensions, 0)
    if choose_automatically(work, job.devices[0])[0] == "exact":  # with no model to load
        return True
    tokens = sum(len(side) * side.mean_tokens for side in sides)
    operations = load_encoder(job.documents).operations_per_token * tokens
    work = replace(work, embedding_operations=operations)
    return choose_automatically(work, job.devices[0])[0] == "exact"


def _train(mining: Mining) -> str:
    if not (
        piece := CentroidPiece.named(mining.job.root, fingerprint(mining.passages.links))
    ).is_intact():
        vectors = mining.passages.vectors
        train_lists(mining.open_backend(), vectors, mining.memory, 0).write(piece, len(vectors))
    return piece.name


def _tune(mining: Mining, trained: str) -> SearchTuning:
    """No probes stand for exact search."""
    root, recall, count = mining.job.root, mining.job.settings.recall, len(mining.pairs.queries)
    source = CentroidPiece(root, trained).checksum
    if not (piece := TuningPiece.named(root, fingerprint(mining.key, source, recall))).is_done():
        backend, centroids = mining.open_backend(), Centroids.stored(root, trained)
        sample = sample_rows(count, tuning_size(recall, count), [1])
        join, depth = mining.join_for(sample), mining.candidates + mining.most_positives + 1
        truth = mining.first_candidates(sample, backend.exact_for_sample(join, sample, depth).ids)
        needs, lists = ProbeNeeds(backend, join, centroids, sample, truth), len(centroids.lists)
        probes = needs.probes_for(recall)[1]
        description = f"{probes:,} of {lists:,} lists"
        if probes >= lists or needs.scanned(probes) > MOST_SCANNED:
            probes, description = 0, f"every passage: lists are no faster at --recall {recall}"
        piece.write(tuning=SearchTuning(0, probes, description=description))
    return piece.tuning


def _assign(mining: Mining, trained: str, rows: slice, advance: Advance) -> str:
    root = mining.job.root
    key = fingerprint(mining.passages.links, CentroidPiece(root, trained).checksum, rows.start)
    if not (piece := IndexPiece.named(root, key)).is_intact():
        vectors, centroids = (
            mining.join().targets.part(rows).vectors,
            Centroids.stored(root, trained),
        )
        homes = mining.open_backend().nearest_lists(vectors, centroids, 1)
        piece.write(homes=np.ascontiguousarray(homes[:, 0]))
    advance(rows.stop - rows.start)
    return piece.name
