"""The last stage: describe a snapshot, and make it current only if it verifies."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....storage.corpus.reader import ChunkVectors, Corpus
from ....storage.corpus.result import Result, open_result
from ....storage.errors import NearfieldError
from ....storage.folder.job_records import timestamp
from ....storage.folder.manifest import DatabaseLink, Manifest
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import WORKING_KINDS, Piece, stored_pieces
from ....storage.folder.snapshots import pin_for_map, stored_snapshots
from ....storage.hashing import fingerprint
from ....storage.inputs.skipped import publish_skipped
from ...reporting import REPORT
from ..chunk.reading import Reading
from ..job import CorpusJob, Job
from ..memory import DEFAULT_WORKING_MEMORY
from ..search.backend import open_backend
from ..search.join import Join
from ..search.recall import sample_size
from ..settings import RunSettings
from ..summary import Summary
from .verify import Verification, verify

_EXACT_SAMPLE = 256


@dataclass(frozen=True)
class Indexed:
    """A corpus that has been chunked and embedded."""

    reading: Reading
    links: str
    embedded: int


@dataclass(frozen=True)
class Checked:
    """A snapshot that is not yet published."""

    manifest: Manifest
    verification: Verification


def describe_snapshot(
    job: Job, settings: RunSettings, documents: str, links: str, map_name: str | None
) -> Manifest:
    pieces = Corpus(job.root, documents).pieces + ChunkVectors(job.root, links).pieces
    if map_name:
        pieces.append(Piece(job.root, map_name))
        if trained := pieces[-1].facts["trained"]:
            pieces.append(Piece(job.root, trained))
    recorded = settings.model_dump(mode="json") | {"devices": ",".join(job.devices)}
    if isinstance(job, CorpusJob):
        recorded |= {"stride": job.chunking.stride, "precision": job.embedding.precision}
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
        settings=recorded,
        model_fingerprint=job.embedding.model_fingerprint if isinstance(job, CorpusJob) else None,
        documents=documents,
        links=links,
        map=map_name,
        database=database,
        pieces=checksums,
    )


def check_snapshot(root: Path, manifest: Manifest, memory: int | None = None) -> Verification:
    """Raises for any fault but a recall that falls short, which more searching can mend."""
    result = Result(root, manifest)
    facts = result.map_piece.facts if result.has_map else {}
    size, seed = _EXACT_SAMPLE, [0]
    if facts.get("effort"):
        # Not the rows that the search was tuned on, and new ones for each attempt.
        size = 2 * sample_size(manifest.settings["recall"])
        seed = [manifest.settings["seed"], 2, facts["attempt"], int(facts["run"][:8], 16)]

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
    root: Path, indexed: Indexed, checked: Checked, seconds: dict[str, float]
) -> tuple[Result, Summary]:
    previous = current_manifest(root)
    _make_current(root, checked.manifest)
    verification = checked.verification
    result = open_result(root)
    counts = Piece(root, result.manifest.documents).facts
    search = result.map_piece.facts if result.has_map else {}
    same_map = previous and result.has_map and previous.map == result.manifest.map
    skipped_file = publish_skipped(root, indexed.reading.skipped_path)
    return result, Summary(
        out=str(root),
        snapshot=result.snapshot,
        documents=counts["documents"],
        empty_documents=counts["empty_documents"],
        skipped=indexed.reading.skipped,
        skipped_file=str(skipped_file) if skipped_file else None,
        tokens=counts["tokens"],
        chunks=counts["chunks"],
        embedded=indexed.embedded,
        changes=indexed.reading.changes,
        k=result.manifest.settings.get("k"),
        search=search.get("search"),
        search_effort=(search.get("effort") or {}).get("description"),
        reused_rows=len(result) if same_map else search.get("reused_rows"),
        empty_slots=verification.empty_slots,
        recall=verification.recall,
        recall_interval=verification.recall_interval,
        recall_rows=verification.sampled_rows,
        seconds=seconds,
        report=str(root / REPORT),
    )


def _make_current(root: Path, manifest: Manifest) -> None:
    if manifest.database:
        pin_for_map(Result(root, manifest).database.path, manifest.database.snapshot, root)
    manifest.publish(root)
    for piece in stored_pieces(root, WORKING_KINDS):
        piece.remove()
