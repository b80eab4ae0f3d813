"""The read stage of `negatives`, which also finds the texts that ids stand for."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....storage.arrays import spans
from ....storage.errors import InputError
from ....storage.inputs.parts import cut_into_parts
from ....storage.inputs.skipped import Problem
from ...corpus.documents import Documents, StoredPart, pc
from ...corpus.job import TextJob
from ...corpus.reading import Unread, store_parts
from ...job.bad_records import BadRecords
from ...job.crew import Crew
from .inputs import Inputs, Source

_PROBLEMS_AT_ONCE = 4096


@dataclass(frozen=True)
class ReadPairs:
    everything: Documents  # the pairs, the corpus, and the texts of query ids
    own: list[StoredPart]
    corpus: list[StoredPart]
    usable: np.ndarray  # marks the pairs that no label rejects, and whose ids are known
    queries: np.ndarray | None  # where pairs have ids: the document of each, or -1 for an empty one
    positives: np.ndarray | None
    rejected: int
    skipped: int
    skipped_path: Path | None


def read_pairs(job: TextJob, inputs: Inputs, crew: Crew) -> ReadPairs:
    groups = [
        _parts(one, job.settings.on_error) for one in (inputs.pairs, inputs.corpus, inputs.queries)
    ]
    everything = store_parts(job, [part for group in groups for part in group], crew)
    edges = pairwise(accumulate(map(len, groups), initial=0))
    own, corpus, asked = (everything.parts[start:stop] for start, stop in edges)
    job.memory(len(everything), everything.longest)
    texts, paired = (_column(own, name) for name in ("text", "paired"))
    usable, found = paired.is_valid().to_numpy().copy(), []
    rejected = int((~usable).sum())
    with closing(bad := BadRecords(job.root, job.settings.on_error)):
        bad.add(everything.bad_records())
        if corpus and not sum(part.documents for part in corpus):
            raise InputError(f"{inputs.corpus[0][0].path} holds no documents.")
        sides = (texts, asked), (paired, corpus * inputs.layout.positive_is_id)
        for ids, parts in sides:
            found.append(documents := _documents_of(ids, parts, everything) if parts else None)
            if documents is not None:
                is_named = pc.fill_null(pc.not_equal(ids, ""), False).to_numpy()
                unknown = usable & (documents < 0) & is_named
                bad.add(_unknown(np.flatnonzero(unknown), ids, own, parts))
                usable &= ~unknown
    if not usable.any():
        raise _no_pairs(inputs, rejected, bad)
    queries, positives = found
    return ReadPairs(
        everything, own, corpus, usable, queries, positives, rejected, bad.count, bad.listed
    )


def _parts(sources: list[Source], on_error: str) -> list[Unread]:
    return [
        Unread(part, fields, on_error)
        for fields, alike in groupby(sources, key=lambda source: source[1])
        for part in cut_into_parts([file for file, _ in alike], fields)
    ]


def _column(parts: list[StoredPart], name: str) -> pa.ChunkedArray:
    return pa.concat_tables(pa.table({name: part.column(name)}) for part in parts)[name]


def _documents_of(ids: pa.ChunkedArray, parts: list[StoredPart], stored: Documents) -> np.ndarray:
    """-1 for an id that none has. Only the pairs' ids are hashed: a corpus has far more."""
    wanted = pc.drop_null(pc.unique(ids))
    places = pc.index_in(pc.utf8_trim_whitespace(_column(parts, "name")), wanted)
    rows = np.flatnonzero(places.is_valid().to_numpy())
    places, rows = pc.drop_null(places).to_numpy(), rows + parts[0].first
    found = np.full(len(wanted) + 1, -1)
    found[places] = rows
    for row, other in np.column_stack([rows, found[places]])[found[places] != rows].tolist():
        if stored.text_of(row) != stored.text_of(other):
            at = stored.described(np.array([row, other]))
            where = (f"{file}:{line}" for file, line in zip(at["file"], at["line"], strict=True))
            name = stored.id_of(row)
            raise InputError(f"The id {name!r:.80} has two texts: {' and '.join(where)}. Keep one.")
    return found[pc.fill_null(pc.index_in(ids, wanted), len(wanted)).to_numpy()]


def _unknown(
    rows: np.ndarray, ids: pa.ChunkedArray, own: list[StoredPart], parts: list[StoredPart]
) -> Iterator[Problem]:
    sought = {one.file.path for part in parts for one in part.segments}
    where = f"{parts[0].segments[0].file.path}{' or the files with it' * (len(sought) > 1)}"
    stored = Documents(own)
    for block in spans(len(rows), _PROBLEMS_AT_ONCE):
        names = ids.take(rows[block]).to_pylist()
        reasons = [f"the id {name!r:.80} is not in {where}" for name in names]
        found = stored.numbered(rows[block]).append_column("reason", [reasons])
        yield from stored.places.problems(found)


def _no_pairs(inputs: Inputs, rejected: int, bad: BadRecords) -> InputError:
    lack = f"No pairs were found in {inputs.pairs[0][0].path}, read as {inputs.understood}."
    if bad.count:
        return InputError(f"{lack} Skipped records: {bad.count:,}. The first: {bad.first}")
    advice = " No label marks a positive: pass --positive-label, or --label-field none."
    return InputError(lack + advice * bool(rejected))
