"""Samples of a corpus, from the start of a few of its files: for its size, and of its parts."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ...storage.errors import InputError
from ...storage.formats.documents import BadRecord, Document, Fields
from ...storage.inputs.finding import InputFile, place
from ...storage.inputs.parts import Part, read_documents

_FILES = 200
_PARTS = 16
_READ_CHARACTERS = 16 << 20


@dataclass(frozen=True)
class CorpusSample:
    texts: list[str]
    corpus_documents: int
    corpus_characters: float


def sample_corpus(
    files: Sequence[InputFile],
    fields: Fields,
    skip_bad_records: bool,
    characters: int,
    text_of: Callable[[Document], str],
) -> CorpusSample:
    """`texts` are documents drawn from those that were read, about `characters` in all."""
    chosen = files[:: -(-len(files) // _FILES)]
    texts: list[str] = []
    steps: list[float] = []
    for file in chosen:
        room = _READ_CHARACTERS // len(chosen)
        before, enough = len(steps), None
        with closing(read_documents(file, fields, steps.append)) as records:
            for record in records:
                # A file is read in blocks. Only at a block's edge do its bytes match the texts.
                if enough is not None and len(steps) > enough:
                    del steps[-1], texts[-1]
                    break
                if enough is None and room <= 0 and len(steps) > before:
                    enough = len(steps)
                if not isinstance(record, BadRecord):
                    texts.append(text_of(record))
                    room -= len(texts[-1]) + 1
                elif not skip_bad_records:
                    raise InputError(f"{place(file, record.line)}: {record.reason}.")
    read = sum(map(len, texts))
    if not read:
        raise InputError("The sample of the corpus is empty. Check the input and --text-field.")
    scale = sum(file.path.stat().st_size for file in files) / sum(steps)
    drawn = []
    for row in np.random.default_rng(0).permutation(len(texts)):
        if characters > 0:
            drawn.append(texts[row][: 1 << 16])
            characters -= len(drawn[-1])
    return CorpusSample(drawn, round(scale * len(texts)), scale * read)


def sampled_parts(parts: Sequence[Part], room: float) -> list[tuple[Part, float]]:
    """From all along the corpus, each with the bytes to read of its start."""
    ends = np.cumsum([sum(segment.size for segment in part) for part in parts])
    if ends[-1] <= room:
        return [(part, math.inf) for part in parts]
    hits = np.bincount(ends.searchsorted((np.arange(_PARTS) + 0.5) / _PARTS * ends[-1]))
    return [(parts[n], room * hits[n] / _PARTS) for n in np.flatnonzero(hits).tolist()]
