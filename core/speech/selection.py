"""Completing the manifest's durations, and choosing the utterances to plan."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ...storage.arrays import spans
from ...storage.errors import InputError
from ...storage.folder.pieces import Piece, drafting, scratch_path
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.inputs.field_values import Unusable
from ...storage.inputs.skipped import Problem, SkipList
from ...storage.progress import Advance
from ...storage.speech.audio import header_duration
from ...storage.speech.entries import BAD, Entries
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


def header_shards(root: Path, entries: str, settings: BatchSettings) -> list[tuple[int, int]]:
    """Ranges among the entries with no duration. A fault that is already known comes first."""
    listed = Entries(root, entries)
    if settings.on_error == "fail":
        SkipList(None).add(_faults(listed, listed.durations, {}))
    return [
        (part.start, part.stop)
        for part in spans(int(np.isnan(listed.durations).sum()), _SHARD_FILES)
    ]


def read_headers(root: Path, entries: str, shard: tuple[int, int], advance: Advance) -> str:
    piece = Piece(root, f"headers/{fingerprint(entries, shard)}")
    # One with faults is read again, since the files may have been mended.
    if piece.is_done() and not piece.facts["faults"]:
        advance(shard[1] - shard[0])
        return piece.name
    if piece.path.exists():
        piece.remove()
    listed, faults = Entries(root, entries), {}
    rows = np.flatnonzero(np.isnan(listed.durations))[slice(*shard)]

    def duration(row: int) -> float:
        advance(1)
        try:
            return header_duration(listed.source(row))
        except Unusable as error:
            faults[str(row)] = str(error)
            return BAD

    with ThreadPoolExecutor(_HEADER_THREADS) as pool, drafting(root) as draft:
        draft.save(rows=rows, durations=np.array(list(pool.map(duration, rows.tolist()))))
        return draft.commit(piece.name, faults=faults).name


def select(root: Path, entries: str, headers: list[str], settings: BatchSettings) -> Selection:
    listed, faults = Entries(root, entries), {}
    durations = np.array(listed.durations)
    for piece in (Piece(root, name) for name in headers):
        durations[piece.array("rows")] = piece.array("durations")
        faults |= {int(row): reason for row, reason in piece.facts["faults"].items()}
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
    path = scratch_path(root, ".parquet") if settings.on_error == "skip" else None
    with closing(SkipList(path)) as skipped:
        problems = _faults(listed, durations, faults)
        while batch := list(islice(problems, 4096)):
            skipped.add(batch)
    rows = np.flatnonzero((durations > 0) & ~short & ~long)
    if not len(rows):
        raise InputError(
            f"No utterance is left to plan: of {len(listed):,}, {(short | long).sum():,} were "
            f"filtered out and {skipped.count:,} skipped. {skipped.first}".strip()
        )
    with drafting(root) as draft:
        draft.save(rows=rows, durations=(kept := durations[rows]))
        name = fingerprint(entries, array_fingerprint(rows), array_fingerprint(kept))
        piece = draft.commit(f"selections/{name}")
    filtered = int(short.sum()), int((long & ~short).sum()), float(durations[short | long].sum())
    return Selection(piece.name, *filtered, skipped.count, path if skipped.count else None)


def _faults(listed: Entries, durations: np.ndarray, found: dict[int, str]) -> Iterator[Problem]:
    for row in np.flatnonzero(durations == BAD).tolist():
        yield listed.problem(row, found.get(row) or listed.source(row)["fault"])


def _repeats(listed: Entries, durations: np.ndarray) -> dict[int, str]:
    """Hashes find the suspects, and the ids themselves decide."""
    keys = listed.piece.array("id_keys")
    ascending = np.sort(keys)
    shared = ascending[1:][ascending[1:] == ascending[:-1]]
    del ascending
    firsts, repeats = {}, {}
    for row in np.flatnonzero(np.isin(keys, shared) & (durations > 0)).tolist():
        if (first := firsts.setdefault(name := listed.id(row), row)) != row:
            where = listed.problem(first, "").place
            repeats[row] = f"repeated id {name!r:.80}, first used in {where}"
    return repeats
