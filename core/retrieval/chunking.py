"""Cutting documents into chunks of tokens."""

from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from ...storage.chunk_store import ChunkedDocument
from ...storage.errors import InputError
from .tokenizer import Tokenizer

# Tokenising takes about a hundred bytes for each character.
_BATCH_CHARACTERS = 1 << 19


def chunk_spans(tokens: int, size: int, stride: int) -> np.ndarray:
    """Start and stop of each chunk. The last is the first that reaches the document's end."""
    starts = np.arange(0, min(tokens, max(tokens - size, 0) + stride), stride)
    return np.stack([starts, np.minimum(starts + size, tokens)], axis=1)


@dataclass(frozen=True)
class Chunker:
    tokenizer: Tokenizer
    size: int
    stride: int
    append_eod: bool

    def __post_init__(self) -> None:
        if self.append_eod and self.tokenizer.end_of_document is None:
            raise InputError("--append-eod needs a --tokenizer with an end-of-sequence token.")

    def chunk(self, texts: list[str]) -> list[ChunkedDocument]:
        batches = np.cumsum([len(text) for text in texts]) // _BATCH_CHARACTERS
        groups = groupby(zip(batches.tolist(), texts, strict=True), key=lambda pair: pair[0])
        return [done for _, group in groups for done in self._chunk([text for _, text in group])]

    def _chunk(self, texts: list[str]) -> list[ChunkedDocument]:
        documents = self.tokenizer.encode(texts)
        if self.append_eod and (end := self.tokenizer.end_of_document) is not None:
            documents = [[*ids, end] if ids else ids for ids in documents]
        all_spans = [chunk_spans(len(ids), self.size, self.stride) for ids in documents]
        chunks = [
            ids[start:stop]
            for ids, spans in zip(documents, all_spans, strict=True)
            for start, stop in spans.tolist()
        ]
        chunk_texts = iter(self.tokenizer.decode(chunks))
        dtype = np.uint16 if self.tokenizer.vocabulary_size <= 1 << 16 else np.int32
        return [
            ChunkedDocument(np.array(ids, dtype), spans, list(islice(chunk_texts, len(spans))))
            for ids, spans in zip(documents, all_spans, strict=True)
        ]
