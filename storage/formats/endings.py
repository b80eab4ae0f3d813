"""What the name of a file says of its compression and its format."""

from pathlib import Path

_PACKINGS = {".gzip": ".gz", ".zstd": ".zst"} | {end: end for end in (".gz", ".zst", ".xz", ".bz2")}


def packing_of(path: Path) -> str:
    return _PACKINGS.get(path.suffix.lower(), "")


def plain_suffix(path: Path) -> str:
    """In lower case, and before that of any compression."""
    name = Path(path.name.lower())
    return name.with_suffix("").suffix if packing_of(name) else name.suffix
