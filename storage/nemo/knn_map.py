"""NeMo's KNN map: reading, writing and joining shards."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..arrays import Computed, Indirect, Rows, spans
from ..errors import InputError
from .binary import MAP_MAGIC, BinaryFile
from .datasets import PaddedDataset, open_padded
from .side_file import read_facts, replacing_with_facts

_BLOCK_SLOTS = 1 << 18


class KnnMap:
    """`rows[n]` holds the neighbours of chunk `start + n`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        file = BinaryFile(self.path, MAP_MAGIC)
        version, self.k, rows = file.fields("<QQQ")
        file.require(version == 1, f"it has version {version}, and only 1 is known")
        file.require(0 < self.k < 1 << 31, f"its header says that K is {self.k}")
        # NeMo 1.10 and 1.11 wrote no first row, and only the length tells.
        self.start: int = 0 if file.remaining == 8 * rows * self.k else file.fields("<Q")[0]
        self.rows = file.array("<i8", rows * self.k).reshape(rows, self.k)
        file.require(file.remaining == 0, "it is longer than its header says")
        file.require(self.start < 1 << 62, f"its first row is {self.start}")
        self.facts = read_facts(self.path)

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)

    def blocks(self) -> Iterator[slice]:
        return spans(len(self.rows), max(_BLOCK_SLOTS // self.k, 1))

    def check_belongs_to(self, train: PaddedDataset, database: PaddedDataset) -> None:
        """As far as its side file knows."""
        for role, dataset in (("queries", train), ("database", database)):
            if self.facts.get(role) not in (None, dataset.chunk_identity):
                raise InputError(
                    f"{self.path} was not built with {dataset.paths[0]} as its {role}. "
                    "Name the datasets that it was built from."
                )


def write_map(
    path: Path, k: int, rows: range, blocks: Iterable[np.ndarray], facts: dict[str, Any]
) -> None:
    with replacing_with_facts(path, facts) as temporary, temporary.open("wb") as file:
        file.write(MAP_MAGIC + struct.pack("<QQQQ", 1, k, len(rows), rows.start))
        written = sum(file.write(np.asarray(block, "<i8").tobytes()) for block in blocks)
        if written != 8 * k * len(rows):
            raise ValueError(f"{path} did not receive {len(rows)} rows of {k}")


def join_maps(path: Path, maps: Sequence[KnnMap], facts: dict[str, Any]) -> None:
    """`maps` are in order, and each starts where the last one stops."""
    blocks = (part.rows[block] for part in maps for block in part.blocks())
    write_map(path, maps[0].k, range(maps[0].start, maps[-1].stop), blocks, facts)


@dataclass(frozen=True)
class MappedDatasets:
    train: PaddedDataset
    database: PaddedDataset
    map: KnnMap

    @classmethod
    def open(cls, train: str, database: str, knn_map: str) -> Self:
        opened = cls(open_padded(train), open_padded(database), KnnMap(knn_map))
        opened.map.check_belongs_to(opened.train, opened.database)
        return opened

    @cached_property
    def groups(self) -> tuple[Rows, Rows]:
        """Each chunk's document: by number within one corpus, and by content across two."""
        same = self.train.chunk_identity == self.database.chunk_identity

        def groups(dataset: PaddedDataset) -> Rows:
            documents = Computed(len(dataset), dataset.documents_of)
            if same:
                return documents
            return Indirect(dataset.content_keys(np.array(dataset.first_chunks)), documents)

        return groups(self.train), groups(self.database)

    @property
    def covered(self) -> range:
        return range(min(self.map.start, len(self.train)), min(self.map.stop, len(self.train)))

    def in_range(self, ids: np.ndarray) -> np.ndarray:
        return (ids >= 0) & (ids < len(self.database))
