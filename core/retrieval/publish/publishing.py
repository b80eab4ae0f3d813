"""Describe a snapshot, and make it current only if it verifies."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....storage.corpus.maps import MapPiece, discard_working_pieces
from ....storage.corpus.reader import Corpus
from ....storage.corpus.result import Result, open_result
from ....storage.corpus.side_pieces import check_piece, record_inputs
from ....storage.corpus.vectors import ChunkVectors
from ....storage.errors import NearfieldError
from ....storage.folder.job_records import timestamp
from ....storage.folder.manifest import DatabaseLink, Manifest
from ....storage.folder.ownership import current_manifest
from ....storage.folder.pieces import Piece
from ....storage.folder.snapshots import pin_for_map, stored_snapshots
from ....storage.hashing import fingerprint
from ....storage.inputs.skipped import publish_skipped
from ...job.crew import Crew
from ...job.output_folder import REPORT
from ...job.report import Page
from ...search.recall import sample_size
from ..job import CorpusJob, MapJob, recorded_settings
from ..settings import RunSettings
from ..summary import Summary
from ..vectors.embedding import EmbeddedCorpus
from . import damage
from .figures import Figures
from .hardware import Hardware
from .report import draw_samples, page_of
from .verify import MapCheck, Verification, check_map

if TYPE_CHECKING:  # with PyTorch, which a run with nothing to do does without
    from ..maps.plan import Plan

_EXACT_SAMPLE = 256
_SECOND_LOOK = 4
_MOST_BLURRED = 0.25


@dataclass(frozen=True)
class VerifiedSnapshot:
    """A snapshot that is not yet published."""

    manifest: Manifest  # without the inputs, which may be many
    verification: Verification
    figures: Figures | None  # of a map


def with_enough_recall(
    published: str | None,
    build: Callable[["Plan | None"], tuple["Plan", str]],
    check: Callable[[str], VerifiedSnapshot],
) -> VerifiedSnapshot:
    """Each round searches further than the last, until `build` finds no further to go."""
    plan, name = (None, published) if published else build(None)
    while (checked := check(name)).verification.falls_short:
        plan, name = build(plan and replace(plan, reached=checked.verification.recall))
    return checked


def verify_snapshot(
    job: MapJob,
    settings: RunSettings,
    corpus: EmbeddedCorpus,
    map_name: str | None,
    crew: Crew,
) -> VerifiedSnapshot:
    """Raises for any fault but a recall that falls short, which more searching can mend."""
    manifest = _describe(job, settings, corpus, map_name)
    result = Result(job.root, manifest)
    if earlier := _as_published(result):
        return earlier
    check_database(job, crew)
    found, figures = _check(result, _hardware(job), crew)
    if not found.ok:
        raise NearfieldError(
            "The new result failed its checks and was not published. " + " ".join(found.problems)
        )
    if found.falls_short:
        crew.progress.note(f"The recall is {found.recall:.4f}, short of {found.recall_target}.")
    return VerifiedSnapshot(manifest, found, figures)


def check_database(job: MapJob, crew: Crew) -> None:
    """Before a search reads it. Only a run's first call does any work."""
    if job.database:
        with job.database.open() as database:
            damage.check_database(job.root, database, _hardware(job), crew)


def _hardware(job: MapJob) -> Hardware:
    from .job_hardware import JobHardware

    return JobHardware(job.devices[0])


def _as_published(result: Result) -> VerifiedSnapshot | None:
    """What an earlier run found, if this is the snapshot that it published."""
    current, stored = current_manifest(result.path), check_piece(result.path, result.manifest)
    if not (current and current.snapshot == result.snapshot and stored.is_done()):
        return None
    if not damage.seems_whole(result):
        return None
    found = Verification(**stored.verification)
    if interval := found.recall_interval:
        found.recall_interval = interval[0], interval[1]  # JSON has no tuples
    figures = Figures.parsed(stored.figures) if stored.figures else None
    return VerifiedSnapshot(result.manifest, found, figures)


def _describe(
    job: MapJob, settings: RunSettings, corpus: EmbeddedCorpus, map_name: str | None
) -> Manifest:
    documents, vector_rows = corpus.chunked.documents, corpus.vector_rows
    pieces = Corpus(job.root, documents).pieces + ChunkVectors(job.root, vector_rows).pieces
    pieces += [
        Piece(job.root, name) for name in [*corpus.more_pieces, corpus.chunked.fields] if name
    ]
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
        settings=recorded_settings(job, settings),
        model_fingerprint=job.embedding.model_fingerprint if isinstance(job, CorpusJob) else None,
        documents=documents,
        links=vector_rows,
        map=map_name,
        database=database,
        pieces=checksums,
    )


def _check(result: Result, hardware: Hardware, crew: Crew) -> tuple[Verification, Figures | None]:
    manifest, size, seed = result.manifest, _EXACT_SAMPLE, [0]
    problems = damage.damage_in_run(result, hardware, crew)
    if problems or not result.has_map:
        return Verification(len(manifest.pieces), problems), None
    if (made := result.map_piece).effort:
        # Not the rows that the search was tuned on, and new ones for each attempt.
        size = 2 * sample_size(manifest.settings["recall"])
        seed = [manifest.settings["seed"], 2, made.attempt, int(made.run[:8], 16)]
    check = MapCheck(result, size, seed, hardware, in_run=True)
    found, figures = check_map(check, crew)
    high = found.recall_interval[1] if found.recall_interval else 0
    if found.falls_short and high >= (found.recall_target or 0):
        # The sample cannot tell, and a larger one costs far less than another search.
        return check_map(replace(check, sample=_SECOND_LOOK * size, seed=[*seed, 1]), crew)
    return found, figures


def publish(
    root: Path, corpus: EmbeddedCorpus, checked: VerifiedSnapshot, seconds: dict[str, float]
) -> tuple[Summary, Page]:
    previous = current_manifest(root)
    manifest, verification = checked.manifest, checked.verification
    if not (stored := check_piece(root, manifest)).is_done():
        samples = draw_samples(Result(root, manifest))
        stored.write(verification=asdict(verification), figures=checked.figures, samples=samples)
    settings = manifest.settings | record_inputs(root, corpus.chunked.inputs)
    _make_current(root, replace(manifest, settings=settings))
    result = open_result(root)
    table = result.corpus.table
    made = result.map_piece if result.has_map else None
    same_map = previous and result.has_map and previous.map == result.manifest.map
    skipped_file = publish_skipped(root, corpus.chunked.skipped_path)
    summary = Summary(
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
        unit="document" if table.is_pooled else "chunk",
        copies=_count_copies(result),
        warnings=[*corpus.warnings, *_map_warnings(result, verification)],
    )
    return summary, page_of(result, checked.figures)


def _count_copies(result: Result) -> int | None:
    if not (result.manifest.settings.get("exclude_copies") and (piece := result.groups)):
        return None
    own = piece.groups
    if result.manifest.database:
        return int(np.isin(own, piece.database_groups).sum())
    return len(own) - len(np.unique(own))


def _map_warnings(result: Result, found: Verification) -> Iterator[str]:
    if result.has_map and found.empty_slots == found.rows * result.manifest.settings["k"]:
        yield f"The map has no neighbours: {_why_empty(result)}"
    if found.blurred_rows > _MOST_BLURRED * found.sampled_rows:
        yield (
            f"In {found.blurred_rows / found.sampled_rows:.0%} of the rows checked, float16 "
            "storage cannot tell the nearest neighbours apart, so their choice is partly chance. "
            "If they are copies, remove them. Otherwise give float32 vectors of your own to "
            "`nearfield neighbors`, which ranks them in float64."
        )


def _why_empty(result: Result) -> str:
    copies = result.map_piece.copies
    if result.manifest.settings["max_similarity"] is not None and copies.max() >= 0:
        return "every other chunk is above --max-similarity."
    if len(result.database) == 1 and not result.manifest.database:
        return f"there is only one {result.manifest.settings.get('unit', 'chunk')}."
    if _count_copies(result):
        return "all documents are copies of one, and --exclude-copies keeps those out."
    if field := result.manifest.settings.get("exclude_by"):
        return f"all documents have the same {field!r}, and --exclude-by keeps those out."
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
