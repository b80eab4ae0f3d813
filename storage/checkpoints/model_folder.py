"""The folder of an imported model: its own files, and `import.json`."""

import filecmp
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..atomic import sync, write_text
from ..errors import DamagedError
from ..manifest import IMPORT, read_versioned, timestamp

WEIGHTS = "model.safetensors"
FORMAT_VERSION = 1
_FORMAT = "nearfield-import"


def earlier_files(root: Path) -> list[Path]:
    """Refuses a folder of a newer format."""
    names: list[str] = []
    if (root / IMPORT).exists():
        with suppress(DamagedError):
            names = read_versioned(root / IMPORT, _FORMAT, FORMAT_VERSION, lambda f: f["files"])
    return [root / name for name in names if (root / name).resolve().is_relative_to(root)]


def publish_model(staged: Path, root: Path, record: dict[str, Any]) -> None:
    """The main weights come last, so a folder that loads is never a mix of two imports."""
    names = sorted(file.relative_to(staged) for file in staged.rglob("*") if file.is_file())
    for name in names:
        sync(staged / name)
    others = [name for name in names if name != Path(WEIGHTS)]
    changed = [name for name in others if not _same(staged / name, root / name)]
    stale = set(earlier_files(root)) - {root / name for name in names}
    if changed or stale:
        for file in (root / WEIGHTS, *stale):
            file.unlink(missing_ok=True)
    head = {"format": _FORMAT, "format_version": FORMAT_VERSION, "created": timestamp()}
    write_text(
        root / IMPORT, json.dumps(head | record | {"files": list(map(str, names))}, indent=1)
    )
    for name in [*changed, *set(names).difference(others)]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(root / name)
        sync((root / name).parent)


def _same(new: Path, old: Path) -> bool:
    return old.exists() and filecmp.cmp(new, old, shallow=False)
