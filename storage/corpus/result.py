"""The reader of a finished result. It needs NumPy, and neither Prefect nor torch."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, MovedDatabase
from ..folder.leases import Lease
from ..folder.manifest import Manifest, read_manifest, snapshot_path
from ..folder.pieces import Kind
from .document_table import Groups
from .kept_fields import FieldsPiece
from .maps import MapPiece
from .reader import Corpus
from .vectors import ChunkVectors


@dataclass(frozen=True)
class Chunk:
    chunk_id: int
    document_id: str
    text: str  # empty for bare vectors
    fields: dict[str, Any] = field(default_factory=dict, kw_only=True, hash=False)  # if kept


@dataclass(frozen=True)
class Neighbor(Chunk):
    score: float


class Result:
    """One snapshot of an output folder; see `open_result`. Its length is its chunk count."""

    def __init__(self, path: Path, manifest: Manifest, database: Path | None = None) -> None:
        self.path = path
        self.manifest = manifest
        self._database_path = database
        self._lease = Lease(path, manifest.snapshot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Let `gc` free this snapshot, as it may once this object is gone."""
        self._lease.release()
        vars(self).pop("_other_corpus", None)

    def __len__(self) -> int:
        return len(self.corpus)

    def __reduce__(self) -> tuple[Any, ...]:
        # A data loader's workers map the files themselves instead of receiving copies.
        return Result, (self.path, self.manifest, self._database_path)

    @property
    def snapshot(self) -> str:
        """The id of this state of the folder. Chunk ids belong to one snapshot."""
        return self.manifest.snapshot

    @property
    def has_map(self) -> bool:
        """False for a folder made by `nearfield index`."""
        return self.manifest.map is not None

    @cached_property
    def neighbors(self) -> NDArray[np.int64]:
        """(chunks, K) chunk ids in `database`, nearest first. A short row ends in -1."""
        return self.map_piece.neighbors

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """(chunks, K) cosines, with -inf beside each -1."""
        return self.map_piece.scores

    @property
    def database(self) -> "Result":
        """The corpus that `neighbors` points into: this one, unless it maps into another."""
        return self._other_corpus if self.manifest.database else self

    @cached_property
    def _other_corpus(self) -> "Result":
        link = self.manifest.database
        assert link
        path = self._database_path or Path(os.path.normpath(self.path / link.path))
        try:
            return open_result(path, snapshot=link.snapshot)
        except InputError as error:
            raise MovedDatabase(
                f"The map in {self.path} points into snapshot {link.snapshot} of a database, "
                f"which is not at {path}."
            ) from error

    def chunk(self, chunk_id: int) -> Chunk:
        document = int(self.corpus.chunk_documents[self._checked(chunk_id)])
        text = self.corpus.texts(np.array([chunk_id]))[0] if self.corpus.has_text else ""
        kept = self.kept_fields
        fields = kept.of(document if self.corpus.has_text else int(chunk_id)) if kept else {}
        return Chunk(int(chunk_id), self.corpus.document_id(document), text, fields=fields)

    def tokens(self, chunk_id: int) -> NDArray[np.integer]:
        """The chunk's token ids, unpadded: a document's last chunk may be short."""
        return self.corpus.tokens(int(self._checked(chunk_id)))

    def vectors(self, chunk_ids: ArrayLike) -> NDArray[np.float16]:
        """The stored embedding of each chunk, of unit length up to rounding."""
        ids = self._checked(chunk_ids)
        found = self.chunk_vectors[ids.reshape(-1)]
        return found.reshape(*ids.shape, found.shape[1])

    def neighbors_of(self, chunk_id: int) -> list[Neighbor]:
        row = self._checked(chunk_id)
        return self.database.as_neighbors(self.neighbors[row], self.scores[row])

    # The members below serve Nearfield's own modules and are not part of the public API.

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.path, self.manifest.documents)

    @cached_property
    def chunk_vectors(self) -> ChunkVectors:
        return ChunkVectors(self.path, self.manifest.links)

    @cached_property
    def groups(self) -> Groups | None:
        return self._piece_of(Groups)

    @cached_property
    def kept_fields(self) -> FieldsPiece | None:
        return self._piece_of(FieldsPiece)

    def _piece_of(self, kind: type[Kind]) -> Kind | None:
        names = (name for name in self.manifest.pieces if name.startswith(f"{kind.kind}/"))
        return next((kind(self.path, name) for name in names), None)

    @cached_property
    def map_piece(self) -> MapPiece:
        if self.manifest.map is None:
            raise InputError(
                f"{self.path} is an index with no map. Build one with `nearfield knn`."
            )
        return MapPiece(self.path, self.manifest.map)

    def as_neighbors(self, chunk_ids: np.ndarray, scores: np.ndarray) -> list[Neighbor]:
        return [
            Neighbor(**vars(self.chunk(chunk_id)), score=score)
            for chunk_id, score in zip(chunk_ids.tolist(), scores.tolist(), strict=True)
            if chunk_id >= 0
        ]

    def _checked(self, chunk_ids: ArrayLike) -> np.ndarray:
        ids = np.asarray(chunk_ids)
        outside = ids[(ids < 0) | (ids >= len(self))]
        if outside.size:
            raise InputError(
                f"{self.path} has no chunk {outside[0]}: its ids run from 0 to {len(self) - 1}."
            )
        return ids.astype(np.int64)


def open_result(
    path: str | os.PathLike[str],
    *,
    database: str | os.PathLike[str] | None = None,
    snapshot: str | None = None,
) -> Result:
    """Open an output folder's current snapshot, or the one named.

    The result stays whole, through any updates and `gc`, for as long as it is open.
    `database` is the new place of the corpus that the map points into, if that has moved.
    """
    root = Path(path).expanduser().resolve()
    moved = Path(database).expanduser().resolve() if database is not None else None
    result = Result(root, read_manifest(root, snapshot), moved)
    if not snapshot_path(root, result.snapshot).exists():  # freed just before the lease was taken
        return Result(root, read_manifest(root, snapshot), moved)
    return result
