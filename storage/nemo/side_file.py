"""Facts that NeMo's formats cannot hold, in a file beside the one that they describe."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from ..atomic import replacing, write_text
from ..errors import InputError
from ..hashing import fingerprint
from .binary import mapped_bytes

SIDE_MARK = ".nearfield."
_VERSION = 1
_BLOCK_BYTES = 1 << 16
_BLOCKS = 1024


def side_path(path: Path, name: str = "json") -> Path:
    return path.with_name(f"{path.name}{SIDE_MARK}{name}")


def identity(paths: Sequence[Path]) -> str:
    """Of whole files up to 64 MiB. Of larger ones, which every shard's job opens, a sample."""
    digest = xxhash.xxh3_128()
    files = [mapped_bytes(path) for path in paths]
    for content in files:
        for start in range(0, len(content), max(len(content) // _BLOCKS, _BLOCK_BYTES)):
            digest.update(content[start : start + _BLOCK_BYTES].data)
    return fingerprint(digest.hexdigest(), [len(content) for content in files])


def read_facts(path: Path, *companions: Path) -> dict[str, Any]:
    """Empty where there is no side file."""
    side = side_path(path)
    if not side.exists():
        return {}
    try:
        facts = json.loads(side.read_bytes())
        version, described = int(facts["format_version"]), facts["identity"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{side} is damaged. Delete it, or build {path} again.") from error
    if version > _VERSION:
        raise InputError(f"{side} has format version {version}. Upgrade Nearfield.")
    if described != identity([path, *companions]):
        raise InputError(
            f"{path} is not the file that {side} describes: it is damaged, or was replaced. "
            "If it was replaced, delete the side file."
        )
    return facts


def is_described(path: Path, *companions: Path) -> bool:
    """Whether Nearfield wrote these very files."""
    try:
        return bool(read_facts(path, *companions))
    except (InputError, OSError):
        return False


def write_facts(facts: dict[str, Any], path: Path, *companions: Path) -> None:
    content = {"format_version": _VERSION, "identity": identity([path, *companions]), **facts}
    write_text(side_path(path), json.dumps(content, indent=1))


@contextmanager
def replacing_with_facts(path: Path, facts: dict[str, Any]) -> Iterator[Path]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    with replacing(path) as temporary:
        yield temporary
        side_path(path).unlink(missing_ok=True)  # so that a kill leaves none, not a wrong one
    write_facts(facts, path)
