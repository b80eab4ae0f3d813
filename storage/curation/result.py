"""Putting a new corpus in place, with the list of what was removed and the record of the run."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..atomic import replacing, sync
from ..errors import DamagedError, InputError
from ..folder.job_records import RecordFile
from ..folder.pieces import scratch_path
from ..hashing import file_checksum
from . import CORPUS, CURATED, REMOVED
from .listing import Listing, corpus_contents, read_listing
from .output import OutputPiece
from .pieces import discard_pieces


@dataclass(frozen=True)
class NewCorpus:
    """By their paths below `corpus`. Several workers may each have written a stretch of a shard."""

    shards: Mapping[str, list[tuple[OutputPiece, str]]]
    side_files: Mapping[str, bytes] = field(default_factory=dict)


def _listing(root: Path) -> Listing | None:
    with suppress(DamagedError):
        return next((read_listing(root, one) for one in CURATED if one.is_in(root)), None)
    return None


def require_only_shards(root: Path) -> None:
    listing = _listing(root)
    for path in listing.unlisted() if listing else corpus_contents(root):
        raise InputError(
            f"{path} is not listed in the record of an earlier run, and this run would replace "
            f"{root / CORPUS}. Move it elsewhere."
        )


def published_corpus(root: Path, output: str) -> Listing | None:
    """If the folder holds this very output, and nothing has touched it."""
    listing = _listing(root)
    is_there = listing and listing.output == output and (root / CORPUS).is_dir()
    return listing if listing and is_there and listing.is_intact() else None


def publish_corpus(
    root: Path,
    record: RecordFile,
    fields: dict[str, Any],
    corpus: NewCorpus | Listing,
    removed: tuple[pa.Schema, Iterable[pa.Table]] | None,
) -> None:
    """The folder `corpus` goes first and comes last, so whenever it is there, all describes it."""
    if isinstance(corpus, Listing):
        new, shards, side_files = None, corpus.shards, corpus.side_files
    else:
        shards, side_files = _gather(new := scratch_path(root), corpus)
    sizes = {name: ((new or root / CORPUS) / name).stat().st_size for name in shards}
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
    files = {"shards": shards, "sizes": sizes, "side_files": side_files}
    record.write(root / record.name, fields | files)
    if new:
        new.rename(root / CORPUS)
        sync(root)
    discard_pieces(root, but=frozenset(fields["pieces"]))


def _gather(folder: Path, corpus: NewCorpus) -> tuple[dict[str, str], dict[str, str]]:
    """The checksums of the shards, and of the side files."""
    paths = [folder / name for name in (*corpus.shards, *corpus.side_files)]
    folders = sorted({folder, *(up for path in paths for up in path.parents if up > folder)})
    for one in folders:
        one.mkdir()
    shards = {name: _joined(folder / name, parts) for name, parts in corpus.shards.items()}
    for name, content in corpus.side_files.items():
        (folder / name).write_bytes(content)
        sync(folder / name)
    for one in folders:
        sync(one)
    return shards, {name: file_checksum(folder / name) for name in corpus.side_files}


def _joined(path: Path, stretches: list[tuple[OutputPiece, str]]) -> str:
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
