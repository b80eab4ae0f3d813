"""The write stage: each input file again, under its name, with the records that stay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...storage.arrays import save_array
from ...storage.curation.arrow_rows import mapped_table
from ...storage.curation.listing import Listing
from ...storage.curation.output import OutputPiece
from ...storage.curation.pieces import TEXT, CutPiece
from ...storage.curation.result import NewCorpus, published_corpus
from ...storage.curation.saved_datasets import saved_datasets, side_files
from ...storage.curation.shards import Shard, write_shard
from ...storage.errors import InputError, NearfieldError, Unusable
from ...storage.folder.pieces import drafting, scratch_path
from ...storage.formats.shapes import Edits, Shape
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.inputs.finding import InputFile
from ...storage.inputs.parts import PART_BYTES, Segment, whole_records
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..job.crew import Crew
from .documents import Documents, StoredPart
from .files import corpus_fields
from .job import TextJob
from .read_back import Meant, difference

_VERSION = 2  # of how records are written; what an earlier one wrote is not reused


@dataclass(frozen=True)
class Output:
    name: str  # the fingerprint of all that decides it
    corpus: NewCorpus | Listing  # a new one, or the one that is published


class _Selection(NamedTuple):
    name: str
    part: StoredPart
    cuts: str | None
    even_empty: list[bool]  # for each segment: whether it is written with no record


class _Stretch(NamedTuple):
    """The documents of one segment."""

    segment: Segment
    even_empty: bool
    stored: pa.Table
    kept: np.ndarray
    new_texts: dict[int, str]  # by their row in `stored`


def write_kept(
    job: TextJob,
    documents: Documents,
    kept: np.ndarray,
    crew: Crew,
    cuts: Sequence[str | None] = (),
) -> Output:
    """`cuts` has each part's piece of new texts. A file that loses all its records is left out,
    unless a saved dataset lists it."""
    names = _output_names(segment.file for part in documents.parts for segment in part.segments)
    datasets, selections = saved_datasets(names), []
    for part, cut in zip(documents.parts, cuts or [None] * len(documents.parts), strict=True):
        listed = [segment.file.path.parent in datasets for segment in part.segments]
        own = fingerprint(source_of(part), array_fingerprint(kept[part.rows]), cut, listed)
        # Two parts may be alike, and each needs files of its own.
        selections.append(_Selection(f"{own}-{len(selections)}", part, cut, listed))
    name = fingerprint([one.name for one in selections])
    if listing := published_corpus(job.root, name):
        return Output(name, listing)
    save_array(marks := scratch_path(job.root, ".npy"), kept)
    asked = {"over": _by_worker(selections), "total": int(kept.sum()), "unit": "documents"}
    shards = defaultdict(list)
    for written in crew.each("write", _write_selections, job, marks, **asked):
        piece = OutputPiece(job.root, written)
        for file, published in zip(sorted(piece.record["files"]), piece.names, strict=True):
            shards[published].append((piece, file))
    return Output(name, NewCorpus(shards, side_files(datasets, name)))


def source_of(part: StoredPart) -> str:
    return fingerprint(_VERSION, part.name, [segment.file.label for segment in part.segments])


def full_parts(documents: Documents) -> int:
    """How many the text would fill, which for compressed files is more than were read."""
    return max(sum(part.path.stat().st_size for part in documents.parts) // PART_BYTES, 1)


def _output_name(file: InputFile) -> str:
    """Its path below what the user named, but in no hidden folder, such as that of downloads."""
    *folders, name = PurePosixPath(file.label).parts
    return str(PurePosixPath(*(folder.lstrip(".") for folder in folders), name))


def _output_names(files: Iterable[InputFile]) -> dict[Path, str]:
    owners: dict[str, Path] = {}
    for file in files:
        if (other := owners.setdefault(name := _output_name(file), file.path)) != file.path:
            raise InputError(f"{other} and {file.path} would both become {name}. Rename one.")
    return {path: name for name, path in owners.items()}


def _by_worker(selections: list[_Selection]) -> list[list[_Selection]]:
    """Stretches of text are joined afterwards. Row groups would have to be encoded again."""
    groups: list[list[_Selection]] = []
    for one in selections:
        if not ((span := one.part.segments[0].span).row_groups and span.start):
            groups.append([])
        groups[-1].append(one)
    return groups


def _write_selections(
    job: TextJob, marks: Path, selections: list[_Selection], advance: Advance
) -> str:
    name = fingerprint([one.name for one in selections])
    if (piece := OutputPiece.named(job.root, name)).is_intact():
        advance(piece.documents)
        return piece.name
    stretches, names, written = (s for one in selections for s in _stretches(one, marks)), [], 0
    with drafting(job.root) as draft:
        for file, group in groupby(stretches, lambda one: one.segment.file):
            if own := [one for one in group if one.even_empty or one.kept.any()]:
                records = (some for one in own for some in _kept_records(job, one, advance))
                shape, first = next(records)
                batches = chain([first], (batch for _, batch in records))
                shard = write_shard(draft.path, len(names), shape, batches)
                names.append(_output_name(file))
                require_as_meant(job, shard, names[-1], Meant(chain(*map(_meant, own))))
                written += shard.records
        return draft.commit(piece, documents=written, names=names).name


def _stretches(selection: _Selection, marks: Path) -> Iterator[_Stretch]:
    part = selection.part
    kept, table = map_array(marks)[part.rows], part.table()
    cuts = mapped_table(CutPiece(part.root, selection.cuts).table) if selection.cuts else None
    for (segment, rows), even_empty in zip(segment_rows(part), selection.even_empty, strict=True):
        yield _Stretch(segment, even_empty, table[rows], kept[rows], _new_texts(cuts, rows))


def _kept_records(
    job: TextJob, stretch: _Stretch, advance: Advance
) -> Iterator[tuple[Shape, pa.RecordBatch]]:
    lines = stretch.stored["line"].to_numpy()
    edits = {int(lines[row]): text for row, text in stretch.new_texts.items()}
    return records_on(job, stretch.segment, lines[stretch.kept], edits, advance)


def segment_rows(part: StoredPart) -> Iterator[tuple[Segment, slice]]:
    edges = np.searchsorted(part.table()["segment"].to_numpy(), np.arange(len(part.segments) + 1))
    return zip(part.segments, map(slice, edges.tolist(), edges[1:].tolist()), strict=True)


def _new_texts(cuts: pa.Table | None, rows: slice) -> dict[int, str]:
    """By their place among these rows of the part."""
    if cuts is None:
        return {}
    own = cuts[slice(*np.searchsorted(cuts["row"].to_numpy(), [rows.start, rows.stop]))]
    places = (own["row"].to_numpy() - rows.start).tolist()
    return dict(zip(places, own["text"].to_pylist(), strict=True))


def _meant(stretch: _Stretch) -> Iterator[pa.Table]:
    first, texts = 0, stretch.new_texts
    for batch in stretch.stored.select(["name", "text"]).to_batches():
        rows = range(first, first := first + len(batch))
        if texts:
            batch = batch.append_column("cut", pa.array(map(texts.get, rows), TEXT))
        yield pa.table(batch.filter(stretch.kept[rows.start : rows.stop]))


def records_on(
    job: TextJob, segment: Segment, lines: np.ndarray, edits: Edits, advance: Advance
) -> Iterator[tuple[Shape, pa.RecordBatch]]:
    """At least one batch, though it may be empty."""
    found, path = None, segment.file.path
    try:
        for some in whole_records(segment, corpus_fields(job.settings), edits):
            batch = some.among(lines) if len(lines) and len(some.lines) else some.batch[:0]
            found = (found or 0) + len(batch)
            advance(len(batch))
            yield some.shape, batch
    except Unusable as error:
        raise InputError(
            f"{path}: with its leak cut out, {error}. Leave out --cut, so that it goes whole."
        ) from None
    if found != len(lines):
        raise InputError(f"{path} changed during the run. Run the job again.")


def require_as_meant(job: TextJob, shard: Shard, name: str, meant: Meant) -> None:
    if fault := difference(shard, corpus_fields(job.settings), meant):
        raise NearfieldError(
            f"The new {name} does not read back as it was meant to: {fault}. Nothing was "
            "published. If the input changed during the run, run the job again."
        )
