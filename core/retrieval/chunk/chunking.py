"""Cutting documents into chunks of tokens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from ....storage.arrays import concatenated_ranges
from ....storage.corpus.chunks import ChunkLayout
from ....storage.errors import InputError
from ....storage.formats.documents import Document
from ....storage.ragged import Ragged
from ...text.tokenizer import Tokenizer

# A tokenizer's library takes about a hundred bytes for each character.
_BATCH_BYTES = 1 << 19
_LONG_CHARACTERS = 1 << 20

PART_CHARACTERS = 1 << 18
_CONTEXT = 256
_TRIES = 16
_LIKELY_CUTS = re.compile(r"(?<=\w) (?=\w)"), re.compile(r"(?<=\w)\W"), re.compile(r"(?s).")


@dataclass(frozen=True)
class ChunkedDocument:
    tokens: np.ndarray
    spans: np.ndarray  # (chunks, 2): where each chunk starts and stops in `tokens`
    texts: list[str]


@dataclass(frozen=True)
class Chunked:
    """Many documents, in the arrays of a piece."""

    tokens: Ragged
    spans: Ragged  # each document's chunks, as places among the tokens of all
    texts: Ragged  # of the chunks

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[ChunkedDocument]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> ChunkedDocument:
        texts = self.texts.part(slice(*self.spans.offsets[number : number + 2])).strings()
        spans = self.spans[number] - self.tokens.offsets[number]
        return ChunkedDocument(self.tokens[number], spans, texts)


def is_text(documents: Ragged) -> bool:
    """Or else they are tokens already."""
    return documents.values.dtype == np.uint8


def chunk_spans(tokens: int | np.ndarray, size: int, stride: int) -> np.ndarray:
    """Start and stop of each chunk, for documents of so many tokens that lie end to end."""
    lengths = np.atleast_1d(tokens)
    counts, ends = _chunk_counts(lengths, size, stride), np.cumsum(lengths)
    steps = concatenated_ranges(np.zeros_like(counts), counts)
    starts = np.repeat(ends - lengths, counts) + stride * steps
    return np.stack([starts, np.minimum(starts + size, np.repeat(ends, counts))], axis=1)


def _chunk_counts(lengths: np.ndarray, size: int, stride: int) -> np.ndarray:
    """A document's last chunk is the first that reaches its end."""
    return -(-np.minimum(lengths, np.maximum(lengths - size, 0) + stride) // stride)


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
    def layout(self) -> ChunkLayout:
        return ChunkLayout(self.size, self.stride, self.tokenizer.vocabulary)

    def text_of(self, record: Document) -> str:
        if record.tokens is None:
            return record.text
        size = self.tokenizer.vocabulary_size  # which is also the id of the pad that NeMo adds
        if len(foreign := record.tokens[(record.tokens < 0) | (record.tokens > size)]):
            raise InputError(
                f"The document {record.id} holds the token id {foreign[0]}, which --tokenizer "
                "lacks. Name the tokenizer that the dataset was made with."
            )
        return self.tokenizer.decode([self._given(record.tokens).tolist()])[0]

    def chunk(self, texts: Sequence[str]) -> Chunked:
        return self.chunk_packed(Ragged.of_strings(texts))

    def chunk_packed(self, documents: Ragged) -> Chunked:
        if is_text(documents):
            parts = list(map(self._tokens, documents.blocks(_BATCH_BYTES)))
        else:
            parts = [Ragged.of_arrays([self._given(documents[n]) for n in range(len(documents))])]
        tokens = self._ended(Ragged.joined(parts))
        spans = chunk_spans(tokens.lengths, self.size, self.stride)
        by_document = Ragged.of_lengths(
            spans, _chunk_counts(tokens.lengths, self.size, self.stride)
        )
        return Chunked(tokens, by_document, self.tokenizer.decode_packed(tokens.values, spans))

    @property
    def _dtype(self) -> type:
        return np.uint16 if self.tokenizer.vocabulary_size <= 1 << 16 else np.int32

    def _tokens(self, texts: Ragged) -> Ragged:
        is_large = len(texts) == 1 and len(texts.values) > _LONG_CHARACTERS
        if is_large and len(text := str(texts.values.data, "utf-8")) > _LONG_CHARACTERS:
            found = (self.tokenizer.encode_packed([one]) for one in parts_of(text, self.tokenizer))
            return Ragged.of_arrays([np.concatenate([i.values.astype(self._dtype) for i in found])])
        ids = self.tokenizer.encode_bytes(texts)
        return Ragged(ids.values.astype(self._dtype, copy=False), ids.offsets)

    def _given(self, tokens: np.ndarray) -> np.ndarray:
        return tokens[tokens.astype(np.int64) != self.tokenizer.vocabulary_size].astype(self._dtype)

    def _ended(self, tokens: Ragged) -> Ragged:
        end = self.tokenizer.end_of_document
        if not self.append_eod or end is None:
            return tokens
        stops, unended = tokens.offsets[1:], tokens.lengths > 0
        unended[unended] = tokens.values[stops[unended] - 1] != end
        return Ragged.of_lengths(
            np.insert(tokens.values, stops[unended], end), tokens.lengths + unended
        )


def parts_of(text: str, tokenizer: Tokenizer) -> Iterator[str]:
    """Tokenising takes 100 bytes a character, so a long text is cut where no token changes."""
    start = 0
    for near in range(PART_CHARACTERS, len(text) - PART_CHARACTERS // 2, PART_CHARACTERS):
        if cut := _cut_after(text, near, tokenizer):
            yield text[start : cut[0]]
            start = cut[1]
    yield text[start:]


def _cut_after(text: str, near: int, tokenizer: Tokenizer) -> tuple[int, int] | None:
    """Where one part ends and the next starts. Some tokenizers put a space back before each."""
    stop = near + PART_CHARACTERS // 4
    found = (islice(pattern.finditer(text, near, stop), _TRIES) for pattern in _LIKELY_CUTS)
    for place in (match.start() for match in chain.from_iterable(found)):
        before, after = text[place - _CONTEXT : place], text[place : place + _CONTEXT]
        whole, left, *rights = tokenizer.encode([before + after, before, after, after[1:]])
        for skipped, right in enumerate(rights[: 2 if after[0] == " " else 1]):
            if left + right == whole:
                return place, place + skipped
    return None
