"""Reading `.bin`/`.idx` datasets: NeMo's retrieval kind, and plain Megatron's."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import spans
from ..errors import InputError
from ..hashing import array_fingerprint, array_key, fingerprint, short_keys
from .binary import PLAIN_MAGIC, RETRIEVAL_MAGIC, BinaryFile, mapped_bytes
from .side_file import read_facts

DTYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
RETRIEVAL_HEADER = "<IIBQQQB"
PLAIN_HEADER = "<QBQQ"
_BLOCK_CHUNKS = 1 << 18
_IDENTIFYING_CHUNKS = 1 << 16


def dataset_paths(prefix: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The `.idx` and the `.bin`, from their prefix or from either of them."""
    name = os.path.expanduser(prefix)
    if name.endswith((".idx", ".bin")) and not os.path.exists(f"{name}.idx"):
        name = name[:-4]
    return Path(f"{name}.idx"), Path(f"{name}.bin")


def chunk_counts(sizes: np.ndarray, chunk_size: int, stride: int) -> np.ndarray:
    return (sizes.astype(np.int64) - chunk_size) // stride + 1


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths, dtype=np.int64) - lengths


class _Dataset:
    tokens: np.ndarray

    def __init__(self, index: BinaryFile, data: Path) -> None:
        self.paths = index.path, data

    @cached_property
    def facts(self) -> dict[str, Any]:
        return read_facts(*self.paths)

    def _map_tokens(self, dtype: np.dtype, count: int) -> None:
        content = mapped_bytes(self.paths[1])
        if len(content) != count * dtype.itemsize:
            raise InputError(
                f"{self.paths[1]} has {len(content):,} bytes, and {self.paths[0]} describes "
                f"{count * dtype.itemsize:,}. It is cut short, or belongs to another index."
            )
        self.tokens = content.view(dtype)


class PlainDataset(_Dataset):
    def __init__(self, index: BinaryFile, data: Path) -> None:
        super().__init__(index, data)
        version, code, sequences, boundaries = index.fields(PLAIN_HEADER)
        dtype = _token_type(index, version, code)
        self.sizes, addresses = index.array("<i4", sequences), index.array("<i8", sequences)
        self.boundaries = index.array("<i8", boundaries)
        # Megatron's multimodal datasets add a byte for each sequence.
        index.require(index.remaining in (0, sequences), "it is longer than its header says")
        index.require((self.sizes >= 0).all(), "a sequence has a negative length")
        self._starts = np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])
        in_place = np.array_equal(addresses, self._starts[:-1] * dtype.itemsize)
        index.require(in_place, "its addresses do not follow from its lengths")
        edges = self.boundaries
        index.require(
            len(edges)
            and edges[0] == 0
            and edges[-1] == sequences
            and (edges[1:] >= edges[:-1]).all(),
            "its documents do not cover its sequences in order",
        )
        self._map_tokens(dtype, int(self._starts[-1]))

    @property
    def documents(self) -> int:
        return len(self.boundaries) - 1

    def document(self, number: int) -> np.ndarray:
        start, stop = self._starts[self.boundaries[number : number + 2]]
        return self.tokens[start:stop]


class PaddedDataset(_Dataset):
    """NeMo's retrieval dataset. Its length is its chunk count."""

    def __init__(self, index: BinaryFile, data: Path) -> None:
        super().__init__(index, data)
        version, stride, code, self.documents, size, chunks, flag = index.fields(RETRIEVAL_HEADER)
        dtype = _token_type(index, version, code)
        self.sizes = index.array("<i4", self.documents)
        addresses = index.array("<i8", self.documents)
        self.first_chunks = index.array("<i8", self.documents).copy()  # aligned, for searching
        self.chunk_addresses = index.array("<i8", chunks)
        index.require(index.remaining == 0, "it is longer than its header says")
        # Before NeMo 1.16 there was no stride, and chunks never overlapped.
        self.chunk_size, self.stride, self.is_database = size, stride or size, bool(flag)
        index.require(
            0 < size < 1 << 31 and size % self.stride == 0 and flag <= 1,
            f"its header has the chunk size {size}, the stride {stride} and the flag {flag}",
        )
        whole = (self.sizes > 0) & (self.sizes % size == 0)
        index.require(whole.all(), "a document is not a whole number of chunks")
        stored = self.sizes.astype(np.int64) + size * flag
        self._starts, counts = starts_of(stored), chunk_counts(self.sizes, size, self.stride)
        index.require(
            np.array_equal(addresses, self._starts * dtype.itemsize)
            and np.array_equal(self.first_chunks, starts_of(counts))
            and counts.sum() == chunks,
            "its addresses and chunk ids do not follow from its documents' sizes",
        )
        self._map_tokens(dtype, int(stored.sum()))
        for block in spans(chunks, _BLOCK_CHUNKS):
            expected = self._chunk_starts(np.arange(block.start, block.stop)) * dtype.itemsize
            in_place = np.array_equal(self.chunk_addresses[block], expected)
            index.require(in_place, "a chunk's address is not in its document")

    def __len__(self) -> int:
        return len(self.chunk_addresses)

    @cached_property
    def pad(self) -> int:
        """No file records it, but every document ends in at least one."""
        if not self.documents:
            raise InputError(f"{self.paths[0]} holds no documents.")
        return int(self.tokens[self.sizes[0] - 1])

    @cached_property
    def chunk_identity(self) -> str:
        """The same for a training set and a database that have the same chunks.

        It covers every document's size, and up to 65,536 chunks spread evenly.
        """
        ids = np.arange(0, len(self), -(-len(self) // _IDENTIFYING_CHUNKS))
        parts = (self.chunks(ids[part]).astype(np.int64) for part in spans(len(ids), 1024))
        return fingerprint(
            self.stride, array_fingerprint(self.sizes), *map(array_fingerprint, parts)
        )

    def document(self, number: int) -> np.ndarray:
        """Without its padding."""
        padded = self.tokens[self._starts[number] :][: self.sizes[number]]
        real = np.flatnonzero(padded[-self.chunk_size :] != self.pad)
        return padded[: len(padded) - self.chunk_size + (real[-1] + 1 if len(real) else 0)]

    def chunks(self, ids: np.ndarray, continued: bool = False) -> np.ndarray:
        width = self.chunk_size * (2 if continued and self.is_database else 1)
        starts = self.chunk_addresses[ids] // self.tokens.itemsize
        return self.tokens[starts[..., None] + np.arange(width)]

    def documents_of(self, ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_chunks, ids, side="right") - 1

    def all_pad(self, ids: np.ndarray) -> np.ndarray:
        """Padding only trails, so a chunk that starts with it holds nothing else."""
        marks = self.tokens[self.chunk_addresses[ids] // self.tokens.itemsize] == self.pad
        marks[marks] = (self.chunks(ids[marks]) == self.pad).all(axis=-1)
        return marks

    def content_keys(self, ids: np.ndarray) -> np.ndarray:
        """For each chunk, 64 bits that are the same for its document in any dataset."""
        documents, places = np.unique(self.documents_of(ids), return_inverse=True)
        keys = [array_key(self.document(number).astype(np.int64)) for number in documents]
        return short_keys(np.frombuffer(b"".join(keys), "V16"))[places].reshape(ids.shape)

    def _chunk_starts(self, ids: np.ndarray) -> np.ndarray:
        documents = self.documents_of(ids)
        return self._starts[documents] + (ids - self.first_chunks[documents]) * self.stride


def _token_type(index: BinaryFile, version: int, code: int) -> np.dtype:
    index.require(version == 1, f"it has version {version}, and only 1 is known")
    index.require(code in DTYPES, f"its dtype code {code} is not that of an integer")
    return np.dtype(DTYPES[code])


def open_dataset(prefix: str | os.PathLike[str]) -> PaddedDataset | PlainDataset:
    index_path, data_path = dataset_paths(prefix)
    index = BinaryFile(index_path, RETRIEVAL_MAGIC, PLAIN_MAGIC)
    dataset = (PaddedDataset if index.magic == RETRIEVAL_MAGIC else PlainDataset)(index, data_path)
    _ = dataset.facts  # checks the side file
    return dataset


def open_padded(prefix: str | os.PathLike[str]) -> PaddedDataset:
    dataset = open_dataset(prefix)
    if isinstance(dataset, PlainDataset):
        raise InputError(
            f"{dataset.paths[0]} is a plain Megatron dataset, which has no chunks. "
            "Preprocess it as retmmap, or give it to `nearfield knn`."
        )
    _ = dataset.pad  # checks that there are documents
    return dataset
