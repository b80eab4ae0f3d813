"""The last stage: describe a snapshot, and make it current only if it verifies."""

import os
from pathlib import Path

from ...storage.corpus import ChunkVectors, Corpus
from ...storage.errors import NearfieldError
from ...storage.folder import current_manifest
from ...storage.hashing import fingerprint
from ...storage.manifest import DatabaseLink, Manifest, timestamp
from ...storage.pieces import WORKING_KINDS, Piece, stored_pieces
from ...storage.result import Result
from ...storage.snapshots import pin_for_map, stored_snapshots
from .job import CorpusJob, Job
from .search.recall import sample_size
from .settings import RunSettings
from .verify import Verification, verify

_EXACT_SAMPLE = 256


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


def check_snapshot(root: Path, manifest: Manifest) -> Verification:
    """Raises for any fault but a recall that falls short, which more searching can mend."""
    result = Result(root, manifest)
    facts = result.map_piece.facts if result.has_map else {}
    size, seed = _EXACT_SAMPLE, [0]
    if facts.get("effort"):
        # Not the rows that the search was tuned on, and new ones for each attempt.
        size = 2 * sample_size(manifest.settings["recall"])
        seed = [manifest.settings["seed"], 2, facts["attempt"], int(facts["run"][:8], 16)]
    verification = verify(result, size, seed, judge_recall=False)
    if not verification.ok:
        raise NearfieldError(
            "The new result failed its checks and was not published. "
            + " ".join(verification.problems)
        )
    return verification


def publish(root: Path, manifest: Manifest) -> None:
    if manifest.database:
        pin_for_map(Result(root, manifest).database.path, manifest.database.snapshot, root)
    manifest.publish(root)
    for piece in stored_pieces(root, WORKING_KINDS):
        piece.remove()
