"""The command's inputs as sources, and whether the job `order` made them."""

import os
from collections.abc import Sequence
from pathlib import Path

from ....storage.errors import InputError
from ....storage.inputs.history import history_of
from ....storage.inputs.path_lists import spelled_out
from ...corpus.files import text_files
from ..step import Source
from .settings import PackSettings

_MOST_APART = 16  # More inputs are a shell's glob, and one source, unless they are to be mixed.


def sources_of(inputs: Sequence[str], root: Path, settings: PackSettings) -> list[Source]:
    # Found together, so that the labels, of which default ids are made, differ.
    left = {file.path: file for file in text_files(inputs, root, settings)}
    inputs = spelled_out(inputs)
    are_mixed = bool(settings.weights or settings.temperature) and not settings.mix_by
    if len(inputs) > _MOST_APART and not are_mixed:
        return [Source(f"{len(inputs):,} inputs", list(left.values()), settings)]
    sources = []
    for given, name in zip(inputs, _names(inputs), strict=True):
        found = text_files([given], root, settings) if len(inputs) > 1 else list(left.values())
        if are_mixed and (twice := [file.path for file in found if file.path not in left]):
            raise InputError(f"{twice[0]} is in two of the inputs to mix. Name each file once.")
        files = [left.pop(file.path) for file in found if file.path in left]
        if are_mixed or len(inputs) == 1 or any(file.path.stat().st_size for file in files):
            sources.append(Source(name, files, settings))
    if not sources:
        raise InputError("The corpus is empty: all its files are.")
    return sources


def _names(inputs: Sequence[str]) -> list[str]:
    """The last part of each path, or as much more as tells them apart."""
    paths = [Path(os.fsencode(name).decode(errors="replace")).parts for name in inputs]
    for depth in range(1, max(map(len, paths)) + 1):
        if len(set(names := [str(Path(*parts[-depth:])) for parts in paths])) == len(set(paths)):
            return names
    return list(inputs)


def in_order(sources: Sequence[Source]) -> set[bool]:
    return history_of([file for one in sources for file in one.files]).ordered
