"""Many paths as one string of bytes."""

import codecs
import os
from collections.abc import Iterable


def joined_paths(paths: Iterable[str]) -> bytes:
    """A zero is the one byte that no name holds."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split_paths(data: bytes) -> list[str]:
    """A path on each line, or before each zero."""
    data = data.removeprefix(codecs.BOM_UTF8)
    names = data.split(b"\0") if b"\0" in data else data.splitlines()
    return [os.fsdecode(name) for name in names if name.strip()]
