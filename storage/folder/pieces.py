"""Pieces: immutable folders of files, named by fingerprint. One that exists is done."""

import json
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Stacked, save_array
from ..atomic import sync
from ..errors import DamagedError, damaged
from ..hashing import file_checksum, fingerprint

SCRATCH = "tmp"
# Needed only until a map is published.
WORKING_KINDS = ("shards", "indexes", "plans")
KINDS = ("chunks", "documents", "vectors", "links", "choices", "trained", "maps", *WORKING_KINDS)
KINDS += ("entries", "headers", "selections", "epochs", "answers", "matches")
_RECORD = "piece.json"
# Every mapped file holds a descriptor, and a process is commonly allowed 1,024.
_OPEN_ARRAYS = 128
# NumPy parses a header with `ast`, which in Python 3.11 may fail in two threads at once.
_PARSING_HEADER = threading.Lock()


class Piece:
    """A piece of the output folder `root`, by a name such as `vectors/3fa2…`."""

    def __init__(self, root: Path, name: str) -> None:
        self.root = root
        self.name = name
        self.path = root / name

    @cached_property
    def _record(self) -> dict[str, Any]:
        try:
            record = json.loads((self.path / _RECORD).read_bytes())
            if record["checksum"] != fingerprint(record["facts"], record["files"]):
                raise ValueError("its checksum differs")
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise damaged(self.path / _RECORD, error) from error
        return record

    @property
    def facts(self) -> dict[str, Any]:
        return self._record["facts"]

    @property
    def checksum(self) -> str:
        return self._record["checksum"]

    def has_array(self, name: str) -> bool:
        return f"{name}.npy" in self._record["files"]

    def array(self, name: str) -> np.ndarray:
        """The file `name.npy`, memory-mapped and read-only."""
        try:
            with _PARSING_HEADER:
                return np.asarray(np.load(self.path / f"{name}.npy", mmap_mode="r"))
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise damaged(self.path / f"{name}.npy", error) from error

    def check(self) -> None:
        """Read every file, and raise `DamagedError` if one is not as it was written."""
        for name, checksum in self._record["files"].items():
            try:
                if file_checksum(self.path / name) != checksum:
                    raise ValueError("its checksum differs")
            except (FileNotFoundError, ValueError) as error:
                raise damaged(self.path / name, error) from error

    def is_intact(self) -> bool:
        try:
            self.check()
        except DamagedError:
            return False
        return True

    def is_done(self) -> bool:
        """Whether the piece can be reused. A damaged one is removed, to be made again."""
        if not self.path.exists():
            return False
        if not (intact := self.is_intact()):
            self.remove()
        return intact

    def remove(self) -> None:
        # Moved first, so that a kill cannot leave half a piece under its name.
        doomed = scratch_path(self.root)
        self.path.rename(doomed)
        shutil.rmtree(doomed)


class Draft:
    """A piece being written under a temporary name."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.path = scratch_path(root)
        self.path.mkdir()

    def save(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            save_array(self.path / f"{name}.npy", array)

    def commit(self, name: str, **facts: Any) -> Piece:
        files = {file.name: file_checksum(file) for file in sorted(self.path.iterdir())}
        record = {"facts": facts, "files": files, "checksum": fingerprint(facts, files)}
        (self.path / _RECORD).write_text(json.dumps(record, indent=1), encoding="utf-8")
        for path in [*self.path.iterdir(), self.path]:
            sync(path)
        piece = Piece(self._root, name)
        if not piece.is_done():
            piece.path.parent.mkdir(exist_ok=True)
            self.path.rename(piece.path)
            sync(piece.path.parent)
        return Piece(self._root, name)


@contextmanager
def drafting(root: Path) -> Iterator[Draft]:
    """Yield a draft that leaves nothing behind unless it is committed."""
    draft = Draft(root)
    try:
        yield draft
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)


def scratch_path(root: Path, suffix: str = "") -> Path:
    """An unused name in the folder that each run clears."""
    (root / SCRATCH).mkdir(exist_ok=True)
    return root / SCRATCH / f"{secrets.token_hex(8)}{suffix}"


def stored_pieces(root: Path, kinds: Iterable[str]) -> list[Piece]:
    paths = (path for kind in kinds for path in sorted(root.glob(f"{kind}/*/")))
    return [Piece(root, f"{path.parent.name}/{path.name}") for path in paths]


def family_name(kind: str, family: str, member: str) -> str:
    """The name of one of many pieces that were shaped by the same settings."""
    return f"{kind}/{family[:16]}-{member}"


def finished_family(root: Path, kind: str, family: str) -> list[Piece]:
    paths = sorted(root.glob(family_name(kind, family, "*")))
    pieces = (Piece(root, f"{kind}/{path.name}") for path in paths)
    return [piece for piece in pieces if piece.is_done()]


class PieceList:
    """Pieces whose rows are numbered end to end."""

    def __init__(self, root: Path, rows_by_name: Iterable[tuple[str, int]]) -> None:
        listed = list(rows_by_name)
        self.pieces = [Piece(root, name) for name, _ in listed]
        self._lengths = [rows for _, rows in listed]
        self.array = lru_cache(_OPEN_ARRAYS)(lambda part, name: self.pieces[part].array(name))

    def stacked(self, name: str) -> Stacked:
        return Stacked(self._lengths, lambda part: self.array(part, name))
