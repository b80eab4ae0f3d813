"""`.paths` files, which stand for more paths than a command line or a run's parameters hold."""

import codecs
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..atomic import replacing
from ..errors import InputError
from ..hashing import fingerprint
from ..joined_paths import joined_paths, split_paths
from .remote import absolute_name, is_remote

ENDING = ".paths"


def spelled_out(names: Iterable[str]) -> list[str]:
    """With the paths that each `.paths` file lists in its place."""
    return [path for name in names for path in (_listed(name) if _is_list(name) else [name])]


def _is_list(name: str) -> bool:
    return str(name).endswith(ENDING) and os.path.isfile(os.path.expanduser(name))


def _listed(name: str) -> list[str]:
    file = Path(absolute_name(name))
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{file} is UTF-16. Save it as UTF-8.")
    if not (paths := split_paths(data)):
        raise InputError(f"{file} lists no paths. Write one on each line.")
    if nested := [path for path in paths if path.endswith(ENDING)]:
        raise InputError(f"{file} lists another list, {nested[0]}. Name both as inputs.")
    folder = str(file.parent)
    return [
        absolute_name(path if is_remote(path) else os.path.join(folder, os.path.expanduser(path)))
        for path in paths
    ]


def write_path_list(folder: Path, name: str, paths: Sequence[str]) -> Path:
    """The same paths give the same file, and others never replace it."""
    paths = list(map(absolute_name, spelled_out(paths)))
    file = folder / fingerprint(paths) / f"{name}{ENDING}"
    with replacing(file) as temporary:
        temporary.write_bytes(joined_paths(paths))
    return file
