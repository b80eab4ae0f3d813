"""Where each member of a tar lies, so that it can be read by seeking."""

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, first_line
from ..folder.contents import Array
from ..folder.pieces import Piece
from ..formats.streams import TAR_FAULTS, is_compressed, opened
from ..hashing import byte_keys, fingerprint, short_keys
from ..ragged import pack_strings, string_at

_THREADS = 8  # they mostly wait for the disk
_OPEN_INDEXES = 8192  # of five maps each, and Linux allows a process 65,530
_HEADER = tarfile.BLOCKSIZE


class Member(NamedTuple):
    offset: int
    size: int
    check: int  # the CRC of its header, which has its name, size and time


class TarPiece(Piece):
    kind = "tars"
    members, endings, endings_offsets = Array(), Array(), Array()  # in the tar's order
    keys, rows = Array(), Array()  # the names' hashes, ascending, and the member of each


class TarIndex:
    def __init__(self, piece: TarPiece) -> None:
        self._members, self._keys, self._rows = map(
            np.asarray, (piece.members, piece.keys, piece.rows)
        )
        self._endings = piece.endings, piece.endings_offsets

    def find(self, name: str) -> int | None:
        """Of two with one name, the later counts, as when a tar is unpacked."""
        key = _keys([name])[0]
        place = self._keys.searchsorted(key, side="right") - 1
        return int(self._rows[place]) if place >= 0 and self._keys[place] == key else None

    def member(self, row: int) -> Member:
        return Member(*self._members[row].tolist())

    def ending(self, row: int) -> str:
        return string_at(*self._endings, row)


class TarIndexes:
    """A tar is indexed once, and again if its size or time changes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.pieces: dict[Path, str] = {}
        self.of = lru_cache(_OPEN_INDEXES)(self._open)

    def prepare(self, tars: Iterable[Path]) -> None:
        new = [tar for tar in dict.fromkeys(tars) if tar not in self.pieces]
        with ThreadPoolExecutor(_THREADS) as pool:
            self.pieces |= zip(new, pool.map(self._indexed, new), strict=True)

    def _open(self, tar: Path) -> TarIndex:
        self.prepare([tar])
        return TarIndex(TarPiece(self._root, self.pieces[tar]))

    def _indexed(self, tar: Path) -> str:
        with opened(tar) as raw:
            state = os.fstat(raw.fileno())
            key = fingerprint(str(tar), state.st_size, state.st_mtime_ns)
            if (piece := TarPiece.named(self._root, key)).is_intact():
                return piece.name
            if state.st_size and is_compressed(raw):
                raise InputError(
                    f"{tar} is compressed, so its members cannot be read by seeking. "
                    "Decompress it to a plain .tar."
                )
            raw.seek(0)
            try:
                with tarfile.open(fileobj=raw, mode="r:") as archive:
                    files = [one for one in archive if one.isfile()]
            except TAR_FAULTS as error:
                raise InputError(f"{tar} is no whole tar file ({first_line(error)}).") from error
            headers = (os.pread(raw.fileno(), _HEADER, one.offset_data - _HEADER) for one in files)
            members = [
                (one.offset_data, one.size, zlib.crc32(header))
                for one, header in zip(files, headers, strict=True)
            ]
        keys = _keys(one.name for one in files)
        rows = np.argsort(keys, kind="stable")
        endings, offsets = pack_strings(ascii(Path(one.name).suffix)[1:-1] for one in files)
        return piece.write(
            members=np.array(members, np.int64).reshape(-1, 3),
            endings=endings,
            endings_offsets=offsets,
            keys=keys[rows],
            rows=rows,
        ).name


def _keys(names: Iterable[str]) -> np.ndarray:
    return short_keys(byte_keys(os.fsencode(name.removeprefix("./")) for name in names))


def read_members(tar: str, members: Sequence[Member]) -> list[bytes]:
    """Members that lie in a row, with one read."""
    first = members[0].offset - _HEADER
    try:
        with open(tar, "rb", buffering=0) as file:
            data = os.pread(file.fileno(), members[-1].offset + members[-1].size - first, first)
    except OSError as error:
        raise InputError(f"Cannot read {tar}: {error.strerror}.") from error
    found = []
    for offset, size, check in members:
        start = offset - first
        if zlib.crc32(data[start - _HEADER : start]) != check or start + size > len(data):
            raise InputError(f"{tar} has changed since the plan was made. Plan again.")
        found.append(data[start : start + size])
    return found


@contextmanager
def opened_member(tar: str, member: Member) -> Iterator[Any]:
    """For reading a part of it."""
    read_members(tar, [member._replace(size=0)])
    place = tarfile.TarInfo()
    place.offset_data, place.size = member.offset, member.size
    with tarfile.open(tar, "r:") as archive:
        file = archive.extractfile(place)
        assert file is not None
        yield file
