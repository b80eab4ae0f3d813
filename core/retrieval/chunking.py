"""Cutting documents into chunks of tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from ...storage.chunk_store import ChunkedDocument, Cut
from ...storage.errors import InputError
from ...storage.records import Record
from .tokenizer import Tokenizer

# Tokenising takes about a hundred bytes for each character.
_BATCH_CHARACTERS = 1 << 19

Content = str | np.ndarray  # a document as text, or already as tokens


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

    @property
    def cut(self) -> Cut:
        return Cut(self.size, self.stride, self.tokenizer.vocabulary)

    def text_of(self, record: Record) -> str:
        if record.tokens is None:
            return record.text
        size = self.tokenizer.vocabulary_size  # which is also the id of the pad that NeMo adds
        if len(foreign := record.tokens[(record.tokens < 0) | (record.tokens > size)]):
            raise InputError(
                f"The document {record.id} holds the token id {foreign[0]}, which --tokenizer "
                "lacks. Name the tokenizer that the dataset was made with."
            )
        return self.tokenizer.decode([self._given(record.tokens)])[0]

    def chunk(self, documents: Sequence[Content]) -> list[ChunkedDocument]:
        batches = np.cumsum([len(document) for document in documents]) // _BATCH_CHARACTERS
        groups = groupby(zip(batches.tolist(), documents, strict=True), key=lambda pair: pair[0])
        return [done for _, group in groups for done in self._chunk([one for _, one in group])]

    def _given(self, tokens: np.ndarray) -> list[int]:
        return tokens[tokens.astype(np.int64) != self.tokenizer.vocabulary_size].tolist()

    def _chunk(self, contents: list[Content]) -> list[ChunkedDocument]:
        texts = [content for content in contents if isinstance(content, str)]
        encoded = iter(self.tokenizer.encode(texts) if texts else [])
        documents = [next(encoded) if isinstance(c, str) else self._given(c) for c in contents]
        if self.append_eod and (end := self.tokenizer.end_of_document) is not None:
            documents = [[*ids, end] if ids and ids[-1] != end else ids for ids in documents]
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
