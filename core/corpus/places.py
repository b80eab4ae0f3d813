"""Where records stand in a corpus: their files and lines, and the ids that those give."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...storage.arrays import spans
from ...storage.curation.pieces import TEXT
from ...storage.errors import InputError
from ...storage.inputs.finding import InputFile, place
from ...storage.inputs.parts import Part, Segment
from ...storage.inputs.skipped import Problem
from ..job.bad_records import BadRecords

pc: Any = pyarrow.compute  # its functions are made at run time

_BLOCK_ROWS = 1 << 18


def lines_before(parts: Sequence[Part], line_counts: Sequence[list[int]]) -> list[list[int]]:
    """For each segment of each part, those of its file that its own numbers leave out."""
    found, lines = [[] for _ in parts], 0
    for before, part, counts in zip(found, parts, line_counts, strict=True):
        for number, segment in enumerate(part):
            before.append(lines if segment.span.start else 0)
            lines = before[-1] + sum(counts[number : number + 1])  # none if reading stopped
    return found


class Places:
    """Of a reader's records, with their segments numbered through all of these parts."""

    def __init__(self, parts: Sequence[Part], before: Sequence[Sequence[int]]) -> None:
        self._firsts = np.cumsum([0, *map(len, parts)])
        self._segments: list[Segment] = [segment for part in parts for segment in part]
        self._before = np.array([lines for own in before for lines in own], np.int64)

    def numbered(self, records: pa.Table, parts: int | np.ndarray) -> pa.Table:
        """From the numbers within their parts. All else takes records that have been numbered."""
        segments = self._firsts[parts] + records["segment"].to_numpy()
        lines = self._before[segments] + records["line"].to_numpy()
        rest = records.drop_columns(["segment", "line"])
        return rest.append_column("segment", [segments]).append_column("line", [lines])

    def ids(self, records: pa.Table) -> pa.ChunkedArray:
        """FILE:LINE for those that have none of their own."""
        if not records["name"].null_count:
            return records["name"]
        blocks = []
        for some in (records[rows] for rows in spans(len(records), _BLOCK_ROWS)):
            halves = self._names["label"].take(some["segment"]), some["line"].cast(TEXT)
            defaults = pc.binary_join_element_wise(*halves, pa.scalar(":", TEXT))
            blocks += pc.coalesce(some["name"], defaults).chunks
        return pa.chunked_array(blocks, TEXT)

    def files(self, records: pa.Table) -> pa.ChunkedArray:
        return self._names["path"].take(records["segment"])

    @cached_property
    def _names(self) -> pa.Table:
        """A record whose id needs a label that is no text is a bad one already."""
        files = [segment.file for segment in self._segments]
        names = {"label": [one.label for one in files], "path": [str(one.path) for one in files]}
        encoded = {n: [one.encode(errors="replace") for one in own] for n, own in names.items()}
        return pa.table(encoded, pa.schema(dict.fromkeys(names, TEXT)))

    def problem(self, segment: int, line: int, reason: str) -> Problem:
        file = self._segments[segment].file
        return Problem(file.path, line, place(file, line), reason)

    def problems(self, records: pa.Table) -> Iterator[Problem]:
        for batch in records.select(["segment", "line", "reason"]).to_batches(1 << 12):
            yield from map(self.problem, *batch.to_pydict().values())


def empty_corpus(files: Sequence[InputFile], bad: BadRecords, documents: int = 0) -> InputError:
    where = files[0].path if len(files) == 1 else f"the {len(files):,} input files"
    cause = f"all {documents:,} documents are empty" if documents else "no documents were found"
    skipped = f"Skipped records: {bad.count:,}. The first: {bad.first}"
    advice = skipped if bad.count else "Check the input and --text-field."
    return InputError(f"The corpus is empty: {cause} in {where}. {advice}")
