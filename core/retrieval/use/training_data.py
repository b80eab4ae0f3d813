"""Training samples with their retrieved neighbours, as a map-style PyTorch dataset."""

import operator
import os
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numba import njit
from numba.np.numpy_support import carray
from torch.utils.data import Dataset

from ....storage.corpus.reader import Corpus
from ....storage.corpus.result import Result, open_result
from ....storage.errors import InputError
from ....storage.nemo.datasets import PaddedDataset
from ....storage.nemo.knn_map import MappedDatasets
from ...compute.compiled import pointer
from ..job import require_same_chunks

PathName = str | os.PathLike[str]


class _Side(NamedTuple):
    """Where a corpus's tokens are. NeMo's format has no documents, since pads show their ends."""

    tokens: np.ndarray  # all of NeMo's; of a result, only their type counts
    places: np.ndarray  # of each chunk: its start in NeMo's bytes, or its row in the pieces
    documents: np.ndarray
    # For each piece: its first row, its rows, the address of their spans, its tokens, and the
    # address of those. Numba takes no list of arrays without compiling in every process.
    pieces: np.ndarray


class _Source(NamedTuple):
    train: _Side
    database: _Side
    mapped: object  # the arrays that the addresses point into
    rows: np.ndarray
    chunk_size: int
    stride: int
    pad: int
    vocabulary_size: int | None
    locate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # chunks' documents and offsets


class RetrievalDataset(Dataset[dict[str, torch.Tensor]]):
    """Samples of `sequence_length` tokens: consecutive chunks, each padded to the chunk size.

    With N chunks of C tokens in a sample, and K neighbours for each, it holds:

    - `tokens`, `labels`: (N * C) int64. A label is the next token of the same document.
    - `tokens_mask`, `loss_mask`: (N * C) bool, true where the token, or the label, is real.
    - `retrieved_ids`: (N, K, 2 * C) int64, each neighbour and its continuation.
    - `retrieved_emb_mask`: (N, K, 2 * C) bool, false for padding and for an empty slot.

    `with_documents` adds, with -1 for padding:

    - `document_ids`: (N * C) int64, the number of each token's document in its corpus.
    - `position_ids`: (N * C) int64, each token's place in its document, from 0.

    `result` is an output folder, whose current snapshot is then held, or an open result.
    """

    def __init__(
        self,
        result: PathName | Result,
        sequence_length: int = 2048,
        neighbors: int | None = None,
        pad_id: int | None = None,
        with_documents: bool = False,
    ) -> None:
        opened = result if isinstance(result, Result) else open_result(result)
        self.__setstate__((opened, sequence_length, neighbors, pad_id, with_documents))

    @classmethod
    def from_nemo(
        cls,
        train: PathName,
        database: PathName,
        knn_map: PathName,
        sequence_length: int = 2048,
        neighbors: int | None = None,
        with_documents: bool = False,
    ) -> Self:
        """From the prefixes of two retrieval datasets, and the map from one into the other."""
        paths = tuple(os.path.abspath(os.path.expanduser(p)) for p in (train, database, knn_map))
        dataset = cls.__new__(cls)
        dataset.__setstate__((paths, sequence_length, neighbors, None, with_documents))
        return dataset

    def __getstate__(self) -> Any:
        return self._state  # a worker maps the files itself

    def __setstate__(self, state: Any) -> None:
        origin, length, neighbors, pad_id, self._with_documents = self._state = state
        source = _native(origin) if isinstance(origin, Result) else _nemo(*origin)
        size, k = source.chunk_size, source.rows.shape[1]
        if source.stride != size:
            raise InputError(
                f"Training chunks must not overlap, and these have a stride of {source.stride} for "
                f"{size} tokens. Only the database may overlap."
            )
        if length < 1 or length % size:
            raise InputError(
                f"sequence_length {length} must be a multiple of {size}, the chunk size."
            )
        if neighbors is not None and not 1 <= neighbors <= k:
            raise InputError(f"neighbors is {neighbors}, and the map has {k} for each chunk.")
        self.chunk_size: int = size
        self.pad_id: int = source.pad if pad_id is None else pad_id
        # With the pad. None for files that NeMo wrote, which do not record it.
        known = source.vocabulary_size
        self.vocabulary_size: int | None = known and max(known, self.pad_id + 1)
        self._source = source
        self._shape = length // size, neighbors or k, 2 * size
        self._arguments: list[Any] = [*source.train, *source.database, source.rows, self.pad_id]

    def __len__(self) -> int:
        """The last sample is filled up with padding, so that every token is in one."""
        return -(-len(self._source.rows) // self._shape[0])

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        chunks, first = self._shape[0], range(len(self))[operator.index(index)]
        text = np.empty((2, chunks * self.chunk_size), np.int64)
        text_mask = np.empty(text.shape, np.bool_)
        found, found_mask = np.empty(self._shape, np.int64), np.empty(self._shape, np.bool_)
        own: list[Any] = [first * chunks, text, text_mask, found, found_mask]
        bad = _fill(*self._arguments, *own)
        if bad >= 0:
            raise InputError(
                f"Row {bad} of the map has an id that the database lacks. "
                "`nearfield nemo audit` or `nearfield verify` says more."
            )
        tensor = torch.from_numpy
        places = self._places(first * chunks, text_mask[0]) if self._with_documents else {}
        return {
            "tokens": tensor(text[0]),
            "labels": tensor(text[1]),
            "tokens_mask": tensor(text_mask[0]),
            "loss_mask": tensor(text_mask[1]),
            "retrieved_ids": tensor(found),
            "retrieved_emb_mask": tensor(found_mask),
        } | places

    def _places(self, first: int, real: np.ndarray) -> dict[str, torch.Tensor]:
        chunks = np.minimum(first + np.arange(self._shape[0]), len(self._source.rows) - 1)
        documents, offsets = self._source.locate(chunks)
        values = {
            "document_ids": np.repeat(documents, self.chunk_size),
            "position_ids": (offsets[:, None] + np.arange(self.chunk_size)).reshape(-1),
        }
        return {name: torch.from_numpy(np.where(real, one, -1)) for name, one in values.items()}


def _native(result: Result) -> _Source:
    own, theirs = result.corpus, result.database.corpus
    require_same_chunks(own, theirs)
    mapped, layout = (own.token_pieces(), theirs.token_pieces()), own.layout
    sides = _native_side(own, mapped[0]), _native_side(theirs, mapped[1])
    vocabulary = layout.vocabulary.pad, layout.vocabulary.size

    def locate(chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return own.chunk_documents[chunks], own.token_offsets(chunks)

    return _Source(
        *sides, mapped, result.neighbors, layout.size, layout.stride, *vocabulary, locate
    )


def _native_side(corpus: Corpus, mapped: list[tuple[np.ndarray, np.ndarray]]) -> _Side:
    pieces, first = [], 0
    for tokens, spans in mapped:
        pieces.append((first, len(spans), spans.ctypes.data, len(tokens), tokens.ctypes.data))
        first += len(spans)
    rows, documents = corpus.table.chunk_rows, corpus.chunk_documents
    return _Side(mapped[0][0], rows, documents, np.array(pieces, np.int64))


def _nemo(*paths: str) -> _Source:
    files = MappedDatasets.open(*paths)
    train, database, knn_map = files.train, files.database, files.map
    if not database.is_database:
        raise InputError(f"{database.paths[0]} was made without --retrieval-db.")
    if (train.chunk_size, train.pad) != (database.chunk_size, database.pad):
        raise InputError(f"{paths[0]} and {paths[1]} differ in their chunk size or pad id.")
    if (knn_map.start, knn_map.stop) != (0, len(train)):
        raise InputError(
            f"{knn_map.path} covers chunks {knn_map.start} to {knn_map.stop - 1}, and "
            f"{paths[0]} has {len(train):,}. It is one shard, or the map of another dataset."
        )

    def side(dataset: PaddedDataset) -> _Side:
        starts = dataset.chunk_addresses
        return _Side(dataset.tokens, starts, starts[:0], np.empty((0, 5), np.int64))

    def locate(chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        documents = train.documents_of(chunks)
        return documents, (chunks - train.first_chunks[documents]) * train.stride

    cut = train.chunk_size, train.stride, train.pad, train.facts.get("vocabulary", {}).get("size")
    return _Source(side(train), side(database), None, knn_map.rows, *cut, locate)


@njit(inline="always")
def _stored_tokens(side: Any, chunk: int, wanted: int) -> np.ndarray:
    """From a chunk's start, as many as are wanted, or more, or to its document's end."""
    sample, rows, documents, pieces = side
    piece, above = 0, len(pieces)
    while above - piece > 1:
        middle = (piece + above) // 2
        piece, above = (middle, above) if pieces[middle, 0] <= rows[chunk] else (piece, middle)
    spans = carray(pointer(pieces[piece, 2]), (pieces[piece, 1], 2), np.int64)
    tokens = carray(pointer(pieces[piece, 4]), pieces[piece, 3], sample.dtype)
    place = rows[chunk] - pieces[piece, 0]
    if not 0 <= place < len(spans):  # a damaged table must not lead outside the files
        return tokens[:0]
    start, room, step = spans[place, 0], min(len(spans) - place, len(rows) - chunk), 1
    while step < room and spans[place + step - 1, 1] < start + wanted:
        if documents[chunk + step] != documents[chunk]:
            break
        step += 1
    return tokens[start : spans[place + step - 1, 1]]


@njit(nogil=True, cache=True)
def _copy(side: Any, chunk: int, skip: int, pad: int, out: np.ndarray, mask: np.ndarray) -> None:
    """The tokens from `skip` into a chunk, as far as its document goes. Chunk -1 has none."""
    tokens, places, documents, _ = side
    padded, count = len(documents) == 0, 0
    if chunk >= 0:
        if padded:
            taken = tokens[skip + places[chunk] // tokens.itemsize :][: len(out)]
        else:
            taken = _stored_tokens(side, chunk, skip + len(out))[skip:][: len(out)]
        count = len(taken)
        for place in range(count):
            out[place] = taken[place]
            mask[place] = (taken[place] != pad) | (not padded)
    out[count:], mask[count:] = pad, False


@njit(nogil=True, cache=True)
def _fill(
    tokens: np.ndarray,
    places: np.ndarray,
    documents: np.ndarray,
    pieces: np.ndarray,
    their_tokens: np.ndarray,
    their_places: np.ndarray,
    their_documents: np.ndarray,
    their_pieces: np.ndarray,
    rows: np.ndarray,
    pad: int,
    first: int,
    text: np.ndarray,
    text_mask: np.ndarray,
    found: np.ndarray,
    found_mask: np.ndarray,
) -> int:
    """Returns a row that names a chunk past the database's end, or -1."""
    train = tokens, places, documents, pieces
    database = their_tokens, their_places, their_documents, their_pieces
    size = text.shape[1] // len(found)
    for number in range(len(found)):
        chunk, place = (first + number if first + number < len(rows) else -1), number * size
        for skip in range(2):
            out, mask = text[skip, place : place + size], text_mask[skip, place : place + size]
            _copy(train, chunk, skip, pad, out, mask)
        if not text_mask[0, place + size - 1]:  # what follows a last pad is another document
            text[1, place + size - 1], text_mask[1, place + size - 1] = pad, False
        for slot in range(found.shape[1]):
            neighbor = rows[chunk, slot] if chunk >= 0 else -1
            if neighbor >= len(their_places):
                return chunk
            _copy(database, neighbor, 0, pad, found[number, slot], found_mask[number, slot])
    return -1
