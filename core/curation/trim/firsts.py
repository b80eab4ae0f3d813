"""Where each window that may be repeated stands first. What is counted goes through files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from ....storage.arrays import array_writer, spans
from ....storage.columns import as_ragged
from ....storage.curation.pieces import StepPiece
from ....storage.folder.contents import Array
from ....storage.folder.pieces import drafting, scratch_path
from ....storage.hashing import fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ....storage.ragged import Ragged
from ...compute.bundles import Bundle
from ...compute.compiled import kernel
from ...compute.slicing import frozen
from ...copies.counting import Run, as_hits, merged, saved, write_table
from ...copies.grams import RULE_VERSION as WORDS_VERSION
from ...corpus.documents import StoredPart
from ...corpus.threaded import on_wanted
from ...job.crew import Crew
from ...text import sieve
from .windows import anchors_of, windows_of

RULE_VERSION = 1, WORDS_VERSION  # in the names of pieces
_BYTES_A_KEY = 96  # while they are sorted

Outcome = TypeVar("Outcome")


class AnchorPiece(StepPiece):
    """Those of each document of a part."""

    keys, offsets = Array(), Array()

    @classmethod
    def of(cls, part: StoredPart, size: int) -> Self:
        return cls.named(part.root, fingerprint("anchors", part.name, size, RULE_VERSION))


class Firsts(Bundle):
    shared: np.ndarray  # a sieve of the anchors that occur twice
    bits: np.ndarray  # a sieve of the keys
    keys: np.ndarray  # of windows, ascending
    places: np.ndarray


class StoredFirsts(NamedTuple):
    shared: Path
    bits: Path
    keys: Path
    places: Path

    def open(self) -> Firsts:
        return Firsts(*map(map_array, self))


def store_anchors(parts: Sequence[StoredPart], size: int, crew: Crew) -> list[str]:
    return crew.each("anchor", _store_anchors, size, over=parts, **counted(parts))


def counted(parts: Sequence[StoredPart]) -> dict[str, Any]:
    """For a progress bar."""
    return {"total": sum(part.documents for part in parts), "unit": "documents"}


def _store_anchors(size: int, part: StoredPart, advance: Advance) -> str:
    if (piece := AnchorPiece.of(part, size)).is_intact():
        advance(part.documents)
        return piece.name

    def work(batch: pa.RecordBatch, _: np.ndarray) -> Ragged:
        return anchors_of(as_ragged(batch["text"]), size)

    with drafting(part.root) as draft:
        with (
            draft.appender(AnchorPiece.keys, np.uint64, None) as add_keys,
            draft.appender(AnchorPiece.offsets, np.int64, None) as add_offsets,
        ):
            add_offsets(np.array([written := 0]))
            for anchors in in_batches(part, np.ones(part.documents, bool), work, advance):
                add_keys(anchors.values)
                add_offsets(written + anchors.offsets[1:])
                written += len(anchors.values)
        return draft.commit(piece).name


def in_batches(
    part: StoredPart,
    wanted: np.ndarray,
    work: Callable[[pa.RecordBatch, np.ndarray], Outcome],
    advance: Advance,
) -> Iterator[Outcome]:
    """`work` on the wanted documents and their numbers, in threads and in order."""

    def on_rows(batch: pa.RecordBatch, rows: np.ndarray, first: int) -> Outcome:
        chosen = batch if len(rows) == len(batch) else batch.take(rows)
        return work(chosen, part.first + first + rows)

    return on_wanted(part, wanted, ("text", "is_joined"), on_rows, advance)


def find_firsts(
    parts: Sequence[StoredPart], undecided: Sequence[StoredPart], size: int, memory: int, crew: Crew
) -> StoredFirsts:
    """Of the windows in the `undecided` parts, so a new source costs little more than its own."""
    root, sought = parts[0].root, None
    if len(undecided) < len(parts):
        sought = crew.one("sieve", _sieve_of_anchors, undecided, size, memory)
    runs = crew.each("sort", _anchor_runs, sought, size, memory, over=parts, **counted(parts))
    shared = crew.one("sieve", _sieve, root, _merged(root, runs, np.add, memory, crew), memory)
    runs = crew.each("hash", _window_runs, shared, size, memory, over=parts, **counted(parts))
    firsts = _merged(root, runs, np.minimum, memory, crew)
    table = StoredFirsts(shared, *crew.one("table", _table, root, firsts, memory))
    _delete(firsts)
    return table


def _merged(root: Path, each: list[list[Run]], how: np.ufunc, memory: int, crew: Crew) -> list[Run]:
    whole = merged(root, runs := [run for some in each for run in some], how, memory, crew)
    _delete(runs)
    return whole


def _delete(runs: list[Run]) -> None:
    for run in runs:
        run.path.unlink()


def _sieve_of_anchors(parts: Sequence[StoredPart], size: int, memory: int) -> Path:
    pieces = [AnchorPiece.of(part, size) for part in parts]
    bits = sieve.empty_sieve(sum(len(piece.keys) for piece in pieces), memory // 2)
    for piece in pieces:
        sieve.add_all(bits, piece.keys)
    return saved(parts[0].root, bits)


def _anchor_runs(
    sought: Path | None, size: int, memory: int, part: StoredPart, advance: Advance
) -> list[Run]:
    anchors, runs = AnchorPiece.of(part, size).keys, []
    for keys in (anchors[block] for block in spans(len(anchors), memory // _BYTES_A_KEY)):
        wanted = keys[_passing(map_array(sought), keys)] if sought else keys
        runs.append(Run.saved(part.root, as_hits(np.sort(wanted))))
    advance(part.documents)
    return runs


def _sieve(root: Path, runs: list[Run], memory: int) -> Path:
    return saved(root, write_table(runs, memory, lambda *_: None))


def may_repeat(part: StoredPart, size: int, shared: np.ndarray) -> np.ndarray:
    """Marks the documents that have a shared anchor."""
    piece, marks = AnchorPiece.of(part, size), np.zeros(part.documents, bool)
    keys, offsets = piece.keys, piece.offsets
    for block in spans(len(keys), 1 << 18):
        passed = block.start + np.flatnonzero(_passing(shared, keys[block]))
        marks[offsets.searchsorted(passed, "right") - 1] = True
    return marks


def _passing(bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
    _mark_passing(bits, frozen(keys), marks := np.empty(len(keys), bool))
    return marks


@kernel
def _mark_passing(bits: np.ndarray, keys: np.ndarray, marks: np.ndarray) -> None:
    for n in range(len(keys)):
        marks[n] = sieve.passes(bits, keys[n])


def _window_runs(
    path: Path, size: int, memory: int, part: StoredPart, advance: Advance
) -> list[Run]:
    shared, runs, waiting = map_array(path), [], []

    def work(batch: pa.RecordBatch, documents: np.ndarray) -> np.ndarray:
        return _earliest(windows_of(as_ragged(batch["text"]), documents, size, shared))

    def store() -> None:
        found = np.concatenate(waiting).view(np.int64).reshape(-1, 2)
        waiting.clear()
        runs.append(Run.saved(part.root, _earliest(found)))

    for hits in in_batches(part, may_repeat(part, size, shared), work, advance):
        waiting.append(hits)
        if sum(map(len, waiting)) * _BYTES_A_KEY > memory:
            store()
    if waiting:
        store()
    return runs


def _earliest(windows: np.ndarray) -> np.ndarray:
    """As hits, whose `holders` are places."""
    order = np.argsort(keys := windows[:, 0].view(np.uint64))
    return as_hits(keys[order], windows[order, 1], np.minimum)


def _table(root: Path, runs: list[Run], memory: int) -> tuple[Path, Path, Path]:
    keys, places = scratch_path(root, ".npy"), scratch_path(root, ".npy")
    with (
        array_writer(keys, np.uint64, None) as add_keys,
        array_writer(places, np.int64, None) as add_places,
    ):
        bits = write_table(runs, memory, lambda some, at: (add_keys(some), add_places(at)))
    return saved(root, bits), keys, places
