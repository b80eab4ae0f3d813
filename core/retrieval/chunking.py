"""Cutting documents into chunks of tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from ...storage.arrays import spans as blocks
from ...storage.chunk_store import ChunkedDocument, Cut
from ...storage.errors import InputError
from ...storage.records import Record
from .long_texts import parts_of
from .tokenizer import Tokenizer

# Tokenising takes about a hundred bytes for each character.
_BATCH_CHARACTERS = 1 << 19
_LONG_CHARACTERS = 1 << 20
_BLOCK_TOKENS = 1 << 18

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
        sizes = np.array([len(document) for document in documents])
        keys = zip(np.cumsum(sizes) // _BATCH_CHARACTERS, sizes > _LONG_CHARACTERS, strict=True)
        tokens = []
        for (_, long), group in groupby(zip(keys, documents, strict=True), lambda pair: pair[0]):
            batch = [document for _, document in group]
            tokens += map(self._long_tokens, batch) if long else self._tokens(batch)
        tokens = list(map(self._ended, tokens))
        spans = [chunk_spans(len(ids), self.size, self.stride) for ids in tokens]
        texts = self._decoded(
            ids[start:stop].tolist()
            for ids, own in zip(tokens, spans, strict=True)
            for start, stop in own.tolist()
        )
        return [
            ChunkedDocument(ids, own, list(islice(texts, len(own))))
            for ids, own in zip(tokens, spans, strict=True)
        ]

    @property
    def _dtype(self) -> type:
        return np.uint16 if self.tokenizer.vocabulary_size <= 1 << 16 else np.int32

    def _tokens(self, contents: list[Content]) -> list[np.ndarray]:
        texts = [content for content in contents if isinstance(content, str)]
        encoded = iter(self.tokenizer.encode(texts) if texts else [])
        return [
            np.array(next(encoded) if isinstance(one, str) else self._given(one), self._dtype)
            for one in contents
        ]

    def _long_tokens(self, content: Content) -> np.ndarray:
        """Never holds all of its tokens as Python integers."""
        if isinstance(content, str):
            parts = parts_of(content, self.tokenizer)
        else:
            parts = (content[one] for one in blocks(len(content), _BLOCK_TOKENS))
        pairs: Iterator[list[Content]] = iter(lambda: list(islice(parts, 2)), [])
        return np.concatenate([ids for pair in pairs for ids in self._tokens(pair)])

    def _given(self, tokens: np.ndarray) -> list[int]:
        return tokens[tokens.astype(np.int64) != self.tokenizer.vocabulary_size].tolist()

    def _ended(self, tokens: np.ndarray) -> np.ndarray:
        end = self.tokenizer.end_of_document
        if self.append_eod and len(tokens) and tokens[-1] != end:
            return np.append(tokens, np.array(end, self._dtype))
        return tokens

    def _decoded(self, chunks: Iterator[list[int]]) -> Iterator[str]:
        while block := list(islice(chunks, max(_BLOCK_TOKENS // self.size, 1))):
            yield from self.tokenizer.decode(block)
