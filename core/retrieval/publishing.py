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
from ...storage.pieces import Piece, stored_pieces
from ...storage.result import Result
from .job import CorpusJob, Job
from .search.recall import sample_size
from .settings import RunSettings
from .verify import Verification, verify

SKIPPED = "skipped.parquet"
_EXACT_SAMPLE = 256
# Needed only until a map is published.
_WORKING_KINDS = ("shards", "indexes", "plans")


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
    unchanged = previous is not None and previous.snapshot == snapshot
    now = datetime.now(UTC).isoformat(timespec="seconds")
    database = job.database and DatabaseLink(
        os.path.relpath(job.database.path, job.root), job.database.snapshot
    )
    return Manifest(
        snapshot=snapshot,
        created=previous.created if previous and unchanged else now,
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
        pin_snapshot(Result(root, manifest).database.path, manifest.database.snapshot, root)
    manifest.publish(root)
    for piece in stored_pieces(root, _WORKING_KINDS):
        piece.remove()


def publish_skipped(root: Path, listed: Path | None) -> Path | None:
    """Leave this run's list of bad records, or none, in the folder."""
    if listed is None:
        (root / SKIPPED).unlink(missing_ok=True)
        return None
    with replacing(root / SKIPPED) as temporary:
        shutil.move(listed, temporary)
    return root / SKIPPED
