"""A corpus's new files, before they are published."""

import shutil
from pathlib import Path

from ..atomic import sync
from ..errors import InputError
from ..folder.contents import Fact
from ..folder.pieces import Piece
from ..hashing import file_checksum


class OutputPiece(Piece):
    """Shards that have been read back, and are not yet in the folder `corpus`."""

    kind = "output"
    names_its_files = True
    documents = Fact[int]()
    names = Fact[list[str]]()  # of its files in their order, as they are to be published


Stretches = list[tuple[OutputPiece, str]]  # of one file: each a piece, and a file in that


def joined_file(path: Path, stretches: Stretches) -> str:
    """Moves them there, and returns the checksum."""
    if path.exists():
        raise InputError(f"This file system cannot tell {path.name} from another input's name.")
    (piece, name), *later = stretches
    (piece.path / name).rename(path)
    if not later:
        return piece.record["files"][name]
    with path.open("ab") as whole:
        for piece, name in later:
            with (piece.path / name).open("rb") as stretch:
                shutil.copyfileobj(stretch, whole, 1 << 20)
            (piece.path / name).unlink()
    sync(path)
    return file_checksum(path)
