"""The files that a step puts into its folder, such as those of tokens."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..atomic import sync
from ..errors import DamagedError, InputError
from ..folder.pieces import scratch_path
from ..hashing import file_checksum
from . import PACKED, PIPELINE
from .output import Stretches, joined_file


class Files(NamedTuple):
    key: str  # the fingerprint of all that decides them
    new: Mapping[str, Stretches] | None  # by name. None if they are the published ones


class Recorded(NamedTuple):
    key: str | None
    checksums: dict[str, str]


def recorded_files(root: Path) -> Recorded:
    def build(fields: dict[str, Any]) -> Recorded:
        checksums = dict(fields.get("files", {}))
        if any(name != Path(name).name for name in checksums):
            raise ValueError("it names a file outside its folder")
        return Recorded(fields.get("files_key"), checksums)

    for record in (one for one in (PIPELINE, PACKED) if one.is_in(root)):
        with suppress(DamagedError):
            return record.read(root / record.name, build)
    return Recorded(None, {})


def are_published(root: Path, key: str) -> bool:
    """If the folder holds these very files, and nothing has touched them."""
    recorded = recorded_files(root)
    each = ((root / name, checksum) for name, checksum in recorded.checksums.items())
    return recorded.key == key and all(p.is_file() and file_checksum(p) == own for p, own in each)


def require_own_files(root: Path, names: Iterable[str]) -> None:
    recorded = recorded_files(root).checksums
    for name in (name for name in names if name not in recorded and (root / name).exists()):
        raise InputError(
            f"{root / name} is not listed in the record of an earlier run, and this run would "
            "replace it. Move it elsewhere."
        )


class FileSwap:
    """All the old ones go before any new one comes, so no reader gets a mix."""

    def __init__(self, root: Path, files: Files | None) -> None:
        self._root, self._folder = root, scratch_path(root)
        old = recorded_files(root).checksums
        stays = files is not None and files.new is None
        self._old, self._new = [] if stays else list(old), (files and files.new) or {}
        require_own_files(root, self._new)
        if self._new:
            self._folder.mkdir()
        new = {name: joined_file(self._folder / name, own) for name, own in self._new.items()}
        self.recorded = {"files": old if stays else new, "files_key": files.key} if files else {}

    def remove_old(self) -> None:
        for name in reversed(self._old):
            (self._root / name).unlink(missing_ok=True)

    def add_new(self) -> None:
        for name in self._new:
            (self._folder / name).rename(self._root / name)
        if self._new:
            sync(self._root)
