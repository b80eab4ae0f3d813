"""What `build-index` leaves beside a Faiss file: each chunk's embedding, and what it was."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import array_writer
from ..atomic import replacing
from ..errors import InputError
from ..hashing import KEY, vector_keys
from .datasets import PaddedDataset
from .side_file import identity, side_path

CHUNK = np.dtype([("tokens", KEY), ("document", "<i8"), ("all_pad", "?")])
_NAMES = ("embeddings.npy", "chunks.npy")


def describe_chunks(dataset: PaddedDataset, ids: np.ndarray) -> np.ndarray:
    described = np.empty(len(ids), CHUNK)
    described["tokens"] = token_keys(dataset, ids)
    described["document"] = dataset.content_keys(ids)
    described["all_pad"] = dataset.all_pad(ids)
    return described


def token_keys(dataset: PaddedDataset, ids: np.ndarray) -> np.ndarray:
    return vector_keys(dataset.chunks(ids).astype(np.int64))


class Embedded(NamedTuple):
    vectors: np.ndarray
    chunks: np.ndarray


class Written(NamedTuple):
    append: Callable[[np.ndarray, np.ndarray], None]
    finish: Callable[[], tuple[Embedded, str]]  # also gives the identity for the side file


@contextmanager
def embeddings_writer(index: Path, rows: int, dimensions: int) -> Iterator[Written]:
    """The files take their places only when the block ends, after the index has taken its own."""
    first, second = (side_path(index, name) for name in _NAMES)
    with replacing(first) as vectors, replacing(second) as chunks, ExitStack() as files:
        append_vectors = files.enter_context(array_writer(vectors, np.float16, (rows, dimensions)))
        append_chunks = files.enter_context(array_writer(chunks, CHUNK, (rows,)))

        def append(block: np.ndarray, described: np.ndarray) -> None:
            append_vectors(block)
            append_chunks(described)

        def finish() -> tuple[Embedded, str]:
            files.close()
            return _load([vectors, chunks]), identity([vectors, chunks])

        yield Written(append, finish)


def open_embeddings(index: Path, expected: str | None) -> Embedded | None:
    """None if they were never written or have been deleted, which only costs time."""
    paths = [side_path(index, name) for name in _NAMES]
    if expected is None or not all(path.exists() for path in paths):
        return None
    if identity(paths) != expected:
        raise InputError(f"{paths[0]} is damaged, or is not that of {index}. Delete it.")
    return _load(paths)


def _load(paths: list[Path]) -> Embedded:
    return Embedded(*(np.asarray(np.load(path, mmap_mode="r")) for path in paths))
