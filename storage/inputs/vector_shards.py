"""From what a user names to the shards of a matrix, in their order."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, warn_once
from ..formats.array_files import ARRAY_ENDINGS
from ..formats.arrow_files import saved_dataset_files
from .finding import glob_matches, walk_files
from .remote import local_path

Names = str | Sequence[str]


def shard_paths(names: Names, left_out: str | None = None) -> list[Path]:
    """In the order named. In a folder or glob they go by their numbers, so 2 comes before 10."""
    paths: list[Path] = []
    for path in map(local_path, [names] if isinstance(names, str) else names):
        paths += [path] if path.is_file() else _shards(path, shard_paths(left_out or []))
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice.")
    return paths


def _shards(named: Path, left_out: list[Path]) -> list[Path]:
    if named.exists() and not named.is_dir():
        raise InputError(f"{named} is not a file.")
    found = walk_files(named) if named.is_dir() else glob_matches(named, "input")
    files = [file for file in found if file not in left_out]
    folders = {file.parent for file in files}
    saved = {folder: set(saved_dataset_files(folder) or ()) for folder in folders}
    files = [file for file in files if file in (saved[file.parent] or [file])]
    shards = [file for file in files if file.suffix.lower() in ARRAY_ENDINGS]
    if not shards:
        raise InputError(f"{named} has no files that end in {', '.join(ARRAY_ENDINGS)}.")
    if others := sorted(set(files) - set(shards)):
        _refuse_lost_shards(shards, others)
        warn_once(f"Files passed over as not arrays: {len(others):,}, such as {str(others[0])!a}")
    return sorted(shards, key=by_numbers)


def _refuse_lost_shards(shards: list[Path], others: list[Path]) -> None:
    """Without one, every later row would have the wrong number. A file beside its shard is none."""
    stems = {_stem(shard) for shard in shards}
    series = set(map(_unnumbered, stems))
    for other in others:
        if _stem(other) not in stems and _unnumbered(_stem(other)) in series:
            raise InputError(
                f"{other} is named like the other shards, but does not end in {shards[0].suffix}. "
                "Unpack or convert it, or pass a quoted glob that leaves it out."
            )


def _stem(path: Path) -> str:
    """Without its endings, of which a number is none."""
    return re.sub(r"(\.[A-Za-z]\w*)+$", "", str(path))


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def is_in_shell_order(paths: list[Path]) -> bool:
    """Whether these are one numbered series, sorted as text so that 10 comes before 2."""
    names = list(map(str, paths))
    is_series = len(set(map(_unnumbered, names))) == 1
    return is_series and names == sorted(names) != sorted(names, key=by_numbers)


def by_numbers(path: Path | str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(path)))]
