"""Which pieces of a snapshot are not as they were written."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ....storage.corpus.result import Result
from ....storage.errors import DamagedError
from ....storage.folder.pieces import CHECKED, Piece
from ....storage.progress import Advance
from ...job.crew import Crew
from .hardware import Hardware


class _Listed(NamedTuple):
    name: str
    checksum: str
    read: bool  # by this run


def any_damage(result: Result) -> list[str]:
    """Reads every file of every piece, and of the database's."""
    found = []
    for one in [result, result.database] if result.manifest.database else [result]:
        for name, checksum in one.manifest.pieces.items():
            piece = Piece(one.path, name)
            found += _problems(piece, checksum, piece.check)
    return found


def seems_whole(result: Result) -> bool:
    return all(Piece(result.path, name).seems_intact() for name in result.manifest.pieces)


def damage_in_run(
    result: Result, hardware: Hardware, crew: Crew, with_map: bool = True
) -> list[str]:
    """Checks the pieces that a run reads, unless it has. The others need only seem intact."""
    manifest = result.manifest
    read = {manifest.documents, *(piece.name for piece in result.chunk_vectors.pieces)}
    if result.has_map and with_map:
        read |= {manifest.map, result.map_piece.trained}
    listed = [_Listed(name, checksum, name in read) for name, checksum in manifest.pieces.items()]
    shards = min(crew.shards(), len(read))
    parts = [listed[first::shards] for first in range(shards)]
    found = crew.each("check-pieces", _check_pieces, result.path, hardware, over=parts)
    return sorted(problem for problems in found for problem in problems)


def check_database(root: Path, database: Result, hardware: Hardware, crew: Crew) -> None:
    """Once in the run that writes to `root`, where the mark is: a database may be read-only."""
    if (mark := root / CHECKED / database.snapshot).exists():
        return
    if problems := damage_in_run(database, hardware, crew, with_map=False):
        raise DamagedError(" ".join(problems))
    with suppress(OSError):
        mark.touch()


def _check_pieces(
    root: Path, hardware: Hardware, listed: Sequence[_Listed], advance: Advance
) -> list[str]:
    found = hardware.map(partial(_check_piece, root), listed)
    return [problem for problems in found for problem in problems]


def _check_piece(root: Path, listed: _Listed) -> list[str]:
    piece = Piece(root, listed.name)
    passes = not listed.read and piece.seems_intact()
    return _problems(piece, listed.checksum, None if passes else piece.check_once)


def _problems(piece: Piece, checksum: str, check: Callable[[], None] | None) -> list[str]:
    try:
        if check:
            check()
        if piece.checksum != checksum:
            return [f"{piece.path} is not the piece that the manifest names."]
    except DamagedError as error:
        return [str(error)]
    return []
