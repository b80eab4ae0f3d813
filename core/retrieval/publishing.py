"""The last stage: describe a snapshot, and make it current only if it verifies."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

from ...storage.atomic import replacing
from ...storage.corpus import ChunkVectors, Corpus
from ...storage.errors import NearfieldError
from ...storage.folder import current_manifest, pin_snapshot
from ...storage.hashing import fingerprint
from ...storage.manifest import DatabaseLink, Manifest
from ...storage.pieces import Piece
from ...storage.result import Result
from ...storage.shards import remove_shards
from .job import Job
from .settings import IndexSettings
from .verify import Verification, verify

SKIPPED = "skipped.parquet"


def describe_snapshot(
    job: Job, settings: IndexSettings, documents: str, links: str, map_name: str | None
) -> Manifest:
    pieces = Corpus(job.root, documents).pieces + ChunkVectors(job.root, links).pieces
    if map_name:
        pieces.append(Piece(job.root, map_name))
    checksums = {piece.name: piece.checksum for piece in pieces}
    snapshot = fingerprint(checksums)[:16]
    previous = current_manifest(job.root)
    unchanged = previous is not None and previous.snapshot == snapshot
    now = datetime.now(UTC).isoformat(timespec="seconds")
    database = job.database and DatabaseLink(
        os.path.relpath(job.database.path, job.root), job.database.snapshot
    )
    return Manifest(
        snapshot=snapshot,
        created=previous.created if previous and unchanged else now,
        settings={
            **settings.model_dump(mode="json"),
            "stride": job.chunking.stride,
            "precision": job.embedding.precision,
            "devices": job.embedding.device,
        },
        model_fingerprint=job.embedding.model_fingerprint,
        documents=documents,
        links=links,
        map=map_name,
        database=database,
        pieces=checksums,
    )


def verify_and_publish(root: Path, manifest: Manifest) -> Verification:
    result = Result(root, manifest)
    verification = verify(result)
    if not verification.ok:
        raise NearfieldError(
            "The new result failed its checks and was not published. "
            + " ".join(verification.problems)
        )
    if manifest.database:
        pin_snapshot(result.database.path, manifest.database.snapshot, root)
    manifest.publish(root)
    remove_shards(root)
    return verification


def publish_skipped(root: Path, listed: Path | None) -> Path | None:
    """Leave this run's list of bad records, or none, in the folder."""
    if listed is None:
        (root / SKIPPED).unlink(missing_ok=True)
        return None
    with replacing(root / SKIPPED) as temporary:
        shutil.move(listed, temporary)
    return root / SKIPPED
