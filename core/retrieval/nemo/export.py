"""A native result as NeMo's files: `train`, `db` and `knn.idx`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....storage.arrays import spans
from ....storage.corpus.reader import Corpus
from ....storage.corpus.result import Result
from ....storage.errors import InputError
from ....storage.nemo.dataset_writer import Padding, dataset_writer
from ....storage.nemo.datasets import PaddedDataset, open_padded
from ....storage.nemo.knn_map import write_map
from ..job import require_same_chunks

_BLOCK_ROWS = 1 << 14


def export_nemo(result: Result, folder: Path) -> None:
    own, theirs = result.corpus, result.database.corpus
    require_same_chunks(own, theirs)
    k, size = result.neighbors.shape[1], own.layout.size
    for corpus in (own, theirs):
        if size % corpus.layout.stride:
            raise InputError(
                f"NeMo's format needs a --stride that divides the chunk size {size}, "
                f"and {corpus.table.root} has {corpus.layout.stride}."
            )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--to {folder} is a file. --format nemo writes a folder.")
    (folder / "knn.idx").unlink(missing_ok=True)  # a kill must not leave it beside new datasets
    # NeMo's training steps through consecutive chunk ids, so those must not overlap.
    train = _write_dataset(folder / "train", own, Padding(size, size, False))
    database = _write_dataset(folder / "db", theirs, Padding(size, theirs.layout.stride, True))
    facts = {"queries": train.chunk_identity, "database": database.chunk_identity}
    write_map(folder / "knn.idx", k, range(len(train)), _rows(result, train, database), facts)


def _write_dataset(prefix: Path, corpus: Corpus, padding: Padding) -> PaddedDataset:
    """Empty documents are left out, as NeMo's preprocessing leaves them."""
    with dataset_writer(prefix, corpus.layout.vocabulary, padding) as add:
        for chunk in _first_chunks(corpus)[:-1].tolist():
            add([corpus.tokens_onward(chunk)])
    return open_padded(prefix)


def _first_chunks(corpus: Corpus) -> np.ndarray:
    """Of each document that has any, and then the chunk count."""
    documents = np.arange(corpus.table.documents + 1)
    return np.unique(np.searchsorted(corpus.chunk_documents, documents))


def _rows(result: Result, train: PaddedDataset, database: PaddedDataset) -> Iterator[np.ndarray]:
    own, theirs = _first_chunks(result.corpus), _first_chunks(result.database.corpus)
    step = result.corpus.layout.size // result.corpus.layout.stride
    shifts = database.first_chunks - theirs[:-1]
    for block in spans(len(train), _BLOCK_ROWS):
        ids = np.arange(block.start, block.stop)
        documents = train.documents_of(ids)
        chunks = own[documents] + step * (ids - train.first_chunks[documents])
        found = result.neighbors[np.minimum(chunks, own[documents + 1] - 1)]
        shifted = found + shifts[np.searchsorted(theirs, found, side="right") - 1]
        yield np.where((found < 0) | train.all_pad(ids)[:, None], -1, shifted)
