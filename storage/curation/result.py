"""Putting a new corpus in place, with the list of what was removed and the record of the run."""

import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..atomic import replacing, sync
from ..errors import DamagedError, InputError
from ..folder.job_records import RecordFile
from ..folder.pieces import scratch_path
from ..hashing import file_checksum
from . import CORPUS, REMOVED
from .output import OutputPiece
from .pieces import discard_pieces
from .shards import NUMBER_DIGITS

PART, WIKI_PART = "part-", "wiki_"  # WikiExtractor's files are known by their names
_OURS = re.compile(rf"({PART}|{WIKI_PART})\d{{5,}}([.-].*)?|\.DS_Store|Thumbs\.db", re.DOTALL)


def require_only_shards(root: Path) -> None:
    for path in root.glob(f"{CORPUS}/*"):
        if not _OURS.fullmatch(path.name):
            raise InputError(
                f"{path} was not written by Nearfield, and this run would replace its folder. "
                "Move it elsewhere."
            )


def published_shards(root: Path, record: RecordFile, output: str) -> dict[str, str] | None:
    """Their checksums by name, if the folder holds this very output and nothing has touched it."""
    with suppress(DamagedError, FileNotFoundError):
        made, shards = record.read(root / record.name, lambda f: (f["output"], f["shards"]))
        if made == output and shards == {
            path.name: file_checksum(path) for path in (root / CORPUS).iterdir()
        }:
            return shards
    return None


def publish_corpus(
    root: Path,
    record: RecordFile,
    fields: dict[str, Any],
    shards: Sequence[OutputPiece] | dict[str, str],
    stem: str,
    removed: tuple[pa.Schema, Iterable[pa.Table]] | None,
) -> None:
    """`shards` are new ones, or else those that are published.

    The folder `corpus` goes first and comes last, so whenever it is there, all else describes it.
    """
    new = None
    if not isinstance(shards, dict):
        shards = _gather(new := scratch_path(root), shards, stem)
    listed = scratch_path(root)
    if removed:
        with listed.open("wb") as file, pq.ParquetWriter(file, removed[0]) as writer:
            for table in removed[1]:
                writer.write_table(table.select(removed[0].names).cast(removed[0]))
    require_only_shards(root)
    if new and (root / CORPUS).exists():
        (root / CORPUS).rename(scratch_path(root))
    if removed:
        with replacing(root / REMOVED) as temporary:
            shutil.move(listed, temporary)
    record.write(root / record.name, fields | {"shards": shards})
    if new:
        new.rename(root / CORPUS)
        sync(root)
    discard_pieces(root, but=frozenset(fields["pieces"]))


def _gather(folder: Path, pieces: Sequence[OutputPiece], stem: str) -> dict[str, str]:
    files = [(piece, name) for piece in pieces for name in sorted(piece.record["files"])]
    digits, checksums = max(len(str(len(files))), 5), {}
    folder.mkdir()
    for number, (piece, name) in enumerate(files):
        published = f"{stem}{number:0{digits}d}{name[NUMBER_DIGITS:]}"
        (piece.path / name).rename(folder / published)
        checksums[published] = piece.record["files"][name]
    sync(folder)
    return checksums
