"""What is left of each source after each step: documents, bytes, and about how many tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, cast

import numpy as np

from ....storage.columns import as_ragged
from ....storage.errors import InputError, warn_once
from ...corpus.documents import Documents, StoredPart, pc
from ..pipeline import Pipeline

if TYPE_CHECKING:  # which would import tokenizers
    from ..pack.step import Pack

INPUT = "input"
BYTES_A_TOKEN = 4  # where no tokenizer is named
_SAMPLE_BYTES = 2 << 20  # of each source
_SAMPLED_CHARACTERS = 1 << 16  # of one document
_SPREAD = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93


@dataclass(frozen=True)
class Left:
    step: str
    source: str
    documents: int
    bytes: int | None  # of text. None after `pack`
    tokens: int


def packer_of(pipeline: Pipeline) -> "Pack | None":
    last = pipeline.stages[-1]
    return None if last.changes_the_corpus else cast("Pack", last.step)


class Funnel:
    """Every step is measured on the same sample, so that a difference is the step's own."""

    def __init__(self, pipeline: Pipeline, documents: Documents) -> None:
        self._packer = packer_of(pipeline)
        self._sources = [source.name for source in pipeline.sources]
        self._measured: dict[tuple[str, str], np.ndarray] = {}
        self._shares, self._rates = dict[str, float](), dict[str, float]()
        for source, parts in groupby(documents.parts, lambda part: part.source):
            size = sum(int(part.sizes().sum()) for part in parts)
            self._shares[source] = _SAMPLE_BYTES / max(size, 1)
        self.rows: list[Left] = []
        self.add(INPUT, documents)

    def add(self, step: str, documents: Documents) -> None:
        sums = {source: np.zeros(4, np.int64) for source in self._sources}
        for part in documents.parts:
            if (key := (part.name, part.source)) not in self._measured:
                self._measured[key] = self._measure(part)
            sums[part.source] += self._measured[key]
        for source, (count, size, sampled, tokens) in ((n, s.tolist()) for n, s in sums.items()):
            if sampled:
                self._rates[source] = tokens / sampled
            rate = self._rates.get(source, 1 / BYTES_A_TOKEN)
            self.rows.append(Left(step, source, count, size, round(size * rate)))
            if not count and self.rows[-1 - len(self._sources)].documents:
                warn_once(f"{step} has removed all that was left of the source {source}.")

    def add_packed(self, step: str, by_source: dict[str, dict[str, int]]) -> None:
        for source in self._sources:
            own = by_source.get(source, {"documents": 0, "tokens": 0})
            self.rows.append(Left(step, source, own["documents"], None, own["tokens"]))

    def require_documents(self) -> None:
        if not (left := list(totals(self.rows)))[-1].documents:
            counts = ", ".join(f"{one.documents:,} after {one.step}" for one in left[1:])
            raise InputError(
                f"No document is left to pack: of {left[0].documents:,} there are {counts}. "
                "Without pack, the report shows why."
            )

    def _measure(self, part: StoredPart) -> np.ndarray:
        """Its documents and bytes, and the bytes and tokens of its share of the sample."""
        sampled = tokens = 0
        if self._packer and len(rows := _drawn(part, self._shares[part.source])):
            texts = Documents.of([part]).take(rows, ["text"])["text"]
            if self._shares[part.source] < 1:
                texts = pc.utf8_slice_codeunits(texts, 0, _SAMPLED_CHARACTERS)
            sampled, tokens = (
                len((own := as_ragged(texts)).values),
                self._packer.count_tokens(own).sum(),
            )
        return np.array([part.documents, part.sizes().sum(), sampled, tokens], np.int64)


def _drawn(part: StoredPart, share: float) -> np.ndarray:
    """By their places in the input, which no step changes."""
    lines, segments = (part.column(n).to_numpy().astype(np.uint64) for n in ("line", "segment"))
    salt = np.uint64(int(part.piece[-15:], 16))
    chances = (lines + salt) * np.uint64(_SPREAD[0]) + segments * np.uint64(_SPREAD[1])
    return np.flatnonzero(chances / 2.0**64 < share)


def totals(rows: Sequence[Left]) -> Iterator[Left]:
    """For each step, of all sources."""
    for step, group in groupby(rows, lambda one: one.step):
        own = list(group)
        size = None if own[0].bytes is None else sum(one.bytes or 0 for one in own)
        yield Left(
            step, "", sum(one.documents for one in own), size, sum(one.tokens for one in own)
        )
