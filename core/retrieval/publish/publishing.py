"""Describe a snapshot, and make it current only if it verifies."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....storage.corpus.maps import MapPiece, discard_working_pieces
from ....storage.corpus.reader import Corpus
from ....storage.corpus.result import Result, open_result
from ....storage.corpus.vectors import ChunkVectors
from ....storage.errors import NearfieldError
from ....storage.folder.job_records import timestamp
from ....storage.folder.manifest import DatabaseLink, Manifest
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from ....storage.folder.snapshots import pin_for_map, stored_snapshots
from ....storage.hashing import fingerprint
from ....storage.inputs.skipped import publish_skipped
from ....storage.progress import Progress
from ...output_folder import REPORT
from ..embed.embedding import EmbeddedCorpus
from ..job import CorpusJob, Job, recorded_settings
from ..memory import DEFAULT_WORKING_MEMORY
from ..search.backend import open_backend
from ..search.join import Join
from ..search.plan import Plan
from ..search.recall import sample_size
from ..settings import RunSettings
from ..summary import Summary
from .verify import Verification, verify

_EXACT_SAMPLE = 256
_MOST_BLURRED = 0.25


@dataclass(frozen=True)
class VerifiedSnapshot:
    """A snapshot that is not yet published."""

    manifest: Manifest
    verification: Verification


def with_enough_recall(
    published: str | None,
    build: Callable[[Plan | None], tuple[Plan, str]],
    check: Callable[[str], VerifiedSnapshot],
) -> VerifiedSnapshot:
    """Each round searches further than the last, until `build` finds no further to go."""
    plan, name = (None, published) if published else build(None)
    while (checked := check(name)).verification.falls_short:
        plan, name = build(plan and replace(plan, reached=checked.verification.recall))
    return checked


def verify_snapshot(
    job: Job,
    settings: RunSettings,
    corpus: EmbeddedCorpus,
    map_name: str | None,
    progress: Progress,
) -> VerifiedSnapshot:
    """Raises for any fault but a recall that falls short, which more searching can mend."""
    manifest = _describe(job, settings, corpus, map_name)
    found = _check(Result(job.root, manifest), settings.memory_bytes)
    if found.falls_short:
        progress.note(f"The recall is {found.recall:.4f}, short of {found.recall_target}.")
    return VerifiedSnapshot(manifest, found)


def _describe(
    job: Job, settings: RunSettings, corpus: EmbeddedCorpus, map_name: str | None
) -> Manifest:
    documents, vector_rows = corpus.chunked.documents, corpus.vector_rows
    pieces = Corpus(job.root, documents).pieces + ChunkVectors(job.root, vector_rows).pieces
    if map_name:
        pieces.append(made := MapPiece(job.root, map_name))
        if made.trained:
            pieces.append(Piece(job.root, made.trained))
    checksums = {piece.name: piece.checksum for piece in pieces}
    snapshot = fingerprint(checksums)[:16]
    previous = current_manifest(job.root)
    if previous and previous.snapshot == snapshot:
        sequence, created = previous.sequence, previous.created
    else:
        earlier = [previous] if previous else stored_snapshots(job.root)
        sequence = 1 + max((manifest.sequence for manifest in earlier), default=0)
        created = timestamp()
    database = job.database and DatabaseLink(
        os.path.relpath(job.database.path, job.root), job.database.snapshot
    )
    return Manifest(
        snapshot=snapshot,
        sequence=sequence,
        created=created,
        settings=recorded_settings(job, settings) | {"inputs": corpus.chunked.inputs},
        model_fingerprint=job.embedding.model_fingerprint if isinstance(job, CorpusJob) else None,
        documents=documents,
        links=vector_rows,
        map=map_name,
        database=database,
        pieces=checksums,
    )


def _check(result: Result, memory: int | None) -> Verification:
    manifest, size, seed = result.manifest, _EXACT_SAMPLE, [0]
    if result.has_map and (made := result.map_piece).effort:
        # Not the rows that the search was tuned on, and new ones for each attempt.
        size = 2 * sample_size(manifest.settings["recall"])
        seed = [manifest.settings["seed"], 2, made.attempt, int(made.run[:8], 16)]

    def brute_force(join: Join, rows: np.ndarray, k: int) -> np.ndarray:
        device, limit = manifest.settings["devices"].split(",")[0], memory or DEFAULT_WORKING_MEMORY
        backend = open_backend(device, join.dimensions, limit, capped=bool(memory))
        return backend.best_scores(join, rows, k)

    verification = verify(result, size, seed, judge_recall=False, brute_force=brute_force)
    if not verification.ok:
        raise NearfieldError(
            "The new result failed its checks and was not published. "
            + " ".join(verification.problems)
        )
    return verification


def publish(
    root: Path, corpus: EmbeddedCorpus, checked: VerifiedSnapshot, seconds: dict[str, float]
) -> tuple[Result, Summary]:
    previous = current_manifest(root)
    _make_current(root, checked.manifest)
    verification = checked.verification
    result = open_result(root)
    table = result.corpus.table
    made = result.map_piece if result.has_map else None
    same_map = previous and result.has_map and previous.map == result.manifest.map
    skipped_file = publish_skipped(root, corpus.chunked.skipped_path)
    return result, Summary(
        out=str(root),
        snapshot=result.snapshot,
        documents=table.documents,
        empty_documents=table.empty_documents,
        skipped=corpus.chunked.skipped,
        skipped_file=str(skipped_file) if skipped_file else None,
        tokens=table.tokens,
        chunks=table.chunks,
        embedded=corpus.embedded,
        changes=corpus.chunked.changes,
        k=result.manifest.settings.get("k"),
        search=made and made.search,
        search_effort=made and made.effort and made.effort.description,
        reused_rows=len(result) if same_map else made and made.reused_rows,
        empty_slots=verification.empty_slots,
        recall=verification.recall,
        recall_interval=verification.recall_interval,
        recall_rows=verification.sampled_rows,
        seconds=seconds,
        report=str(root / REPORT),
        truncated=corpus.truncated,
        warnings=[*corpus.warnings, *_map_warnings(result, verification)],
    )


def _map_warnings(result: Result, found: Verification) -> Iterator[str]:
    if result.has_map and found.empty_slots == result.neighbors.size:
        yield f"The map has no neighbours: {_why_empty(result)}"
    if found.blurred_rows > _MOST_BLURRED * found.sampled_rows:
        yield (
            f"In {found.blurred_rows / found.sampled_rows:.0%} of the rows checked, float16 "
            "storage cannot tell the nearest neighbours apart, so their choice is partly chance. "
            "If the vectors share a large mean, subtract it. If they are copies, remove them."
        )


def _why_empty(result: Result) -> str:
    if (result.map_piece.copies >= 0).any():
        return "every other chunk is above --max-similarity."
    if len(result.database) == 1 and not result.manifest.database:
        return "there is only one chunk."
    if not result.corpus.has_text:
        return "all vectors are in one group. Check --groups."
    if result.manifest.settings.get("split_at") and result.corpus.table.documents == 1:
        return "--split-at matches no line after the first, so all text is in one document."
    return (
        "all text is in one document, and a chunk's own document is excluded. Make several of a "
        "text file with --split or --split-at, or pass --keep-same-document."
    )


def _make_current(root: Path, manifest: Manifest) -> None:
    if manifest.database:
        pin_for_map(Result(root, manifest).database.path, manifest.database.snapshot, root)
    manifest.publish(root)
    discard_working_pieces(root)
