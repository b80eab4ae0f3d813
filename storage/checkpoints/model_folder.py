"""The folder of an imported model: its own files, and `import.json`."""

import filecmp
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..atomic import sync
from ..errors import DamagedError
from ..folder.job_records import timestamp
from . import IMPORT

WEIGHTS = "model.safetensors"


def earlier_files(root: Path) -> list[Path]:
    names: list[str] = []
    if IMPORT.is_in(root):
        with suppress(DamagedError):
            names = IMPORT.read(root / IMPORT.name, lambda fields: fields["files"])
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
    fields = {"created": timestamp(), **record, "files": list(map(str, names))}
    IMPORT.write(root / IMPORT.name, fields)
    for name in [*changed, *set(names).difference(others)]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(root / name)
        sync((root / name).parent)


def _same(new: Path, old: Path) -> bool:
    return old.exists() and filecmp.cmp(new, old, shallow=False)
