"""Reading the manifests, completing their durations, and choosing the utterances to plan."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.errors import InputError, Unusable
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.inputs.skipped import Problem
from ...storage.inputs.text_files import reading_as
from ...storage.progress import Advance
from ...storage.speech.audio import header_duration
from ...storage.speech.entries import BAD, Entries, write_entries
from ...storage.speech.manifests import listings
from ...storage.speech.plan import HeaderPiece, SelectionPiece
from ..bad_records import BadRecords
from .settings import BatchSettings

_SHARD_FILES = 20_000
_HEADER_THREADS = 8  # they mostly wait for the disk


@dataclass(frozen=True)
class Selection:
    piece: str
    too_short: int
    too_long: int
    filtered_seconds: float
    skipped: int
    skipped_path: Path | None


def read_manifests(
    root: Path, manifests: list[str], settings: BatchSettings
) -> tuple[str, list[tuple[int, int]]]:
    """The piece, and ranges among the entries with no duration. A known fault comes first."""
    with reading_as(settings.encoding, "--encoding"):
        listed = Entries(root, write_entries(root, listings(manifests)).name)
    if settings.on_error == "fail":
        BadRecords(root, "fail").add(_faults(listed, listed.durations, {}))
    shards = spans(int(np.isnan(listed.durations).sum()), _SHARD_FILES)
    return listed.piece.name, [(part.start, part.stop) for part in shards]


def read_headers(root: Path, entries: str, shard: tuple[int, int], advance: Advance) -> str:
    piece = HeaderPiece.named(root, fingerprint(entries, shard))
    # One with faults is read again, since the files may have been mended.
    if piece.is_intact() and not piece.faults:
        advance(shard[1] - shard[0])
        return piece.name
    if piece.path.exists():
        piece.discard()
    listed, faults = Entries(root, entries), {}
    rows = np.flatnonzero(np.isnan(listed.durations))[slice(*shard)]

    def duration(row: int) -> float:
        advance(1)
        try:
            return header_duration(listed.source(row))
        except Unusable as error:
            faults[str(row)] = str(error)
            return BAD

    with ThreadPoolExecutor(_HEADER_THREADS) as pool:
        durations = np.array(list(pool.map(duration, rows.tolist())))
    return piece.write(rows=rows, durations=durations, faults=faults).name


def select(root: Path, entries: str, headers: list[str], settings: BatchSettings) -> Selection:
    listed, faults = Entries(root, entries), {}
    durations = np.array(listed.durations)
    for piece in (HeaderPiece(root, name) for name in headers):
        durations[piece.rows] = piece.durations
        faults |= {int(row): reason for row, reason in piece.faults.items()}
    faults |= _repeats(listed, durations)
    durations[list(faults)] = BAD
    short = (durations > 0) & (durations < (settings.min_duration or 0))
    long = durations > (settings.max_utterance_duration or np.inf)
    for row in np.flatnonzero(
        ~long & ~short & (durations > (settings.max_duration or np.inf))
    ).tolist():
        faults[row] = (
            f"{listed.id(row)!r:.80} lasts {durations[row]:g} s, above --max-duration "
            f"{settings.max_duration:g}; raise that, or filter with --max-utterance-duration"
        )
        durations[row] = BAD
    with closing(BadRecords(root, settings.on_error)) as skipped:
        skipped.add(_faults(listed, durations, faults))
    rows = np.flatnonzero((durations > 0) & ~short & ~long)
    if not len(rows):
        raise InputError(
            f"No utterance is left to plan: of {len(listed):,}, {(short | long).sum():,} were "
            f"filtered out and {skipped.count:,} skipped. {skipped.first}".strip()
        )
    name = fingerprint(entries, array_fingerprint(rows), array_fingerprint(kept := durations[rows]))
    piece = SelectionPiece.named(root, name).write(rows=rows, durations=kept)
    filtered = int(short.sum()), int((long & ~short).sum()), float(durations[short | long].sum())
    return Selection(piece.name, *filtered, skipped.count, skipped.listed)


def _faults(listed: Entries, durations: np.ndarray, found: dict[int, str]) -> Iterator[Problem]:
    for row in np.flatnonzero(durations == BAD).tolist():
        yield listed.problem(row, found.get(row) or listed.source(row)["fault"])


def _repeats(listed: Entries, durations: np.ndarray) -> dict[int, str]:
    """Hashes find the suspects, and the ids themselves decide."""
    keys = listed.piece.id_keys
    ascending = np.sort(keys)
    shared = ascending[1:][ascending[1:] == ascending[:-1]]
    del ascending
    firsts, repeats = {}, {}
    for row in np.flatnonzero(np.isin(keys, shared) & (durations > 0)).tolist():
        if (first := firsts.setdefault(name := listed.id(row), row)) != row:
            where = listed.problem(first, "").place
            repeats[row] = f"repeated id {name!r:.80}, first used in {where}"
    return repeats
