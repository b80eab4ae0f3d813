"""Saying, before work starts, how a run's settings differ from those of the result it replaces."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...storage.errors import DamagedError
from ...storage.folder.job_records import RecordFile
from .settings import Settings

Changed = dict[str, tuple[Any, Any]]


def changed_settings(
    root: Path, record: RecordFile, settings: Settings, resolved: Mapping[str, Any] | None = None
) -> Changed:
    """Those that shape a result. `resolved` has the values, if they are not recorded as given."""
    old: dict[str, Any] = {}
    with suppress(DamagedError, FileNotFoundError):
        old = record.read(root / record.name, lambda fields: fields["settings"])

    def differs(name: str, new: Any) -> bool:
        if default := settings.declared(name, "none_is"):
            return (old.get(name) or default) != (new or default)
        return old[name] != new if name in old else bool(new)  # a newer one was off

    values = resolved or settings.model_dump(mode="json")
    return {
        name: (old.get(name), values[name])
        for name, _ in settings
        if old and settings.declared(name, "shapes") != "nothing" and differs(name, values[name])
    }


def changes_text(root: Path, changed: Changed) -> str:
    def shown(value: object) -> str:
        return "off" if value is None or value is False else "on" if value is True else str(value)

    flags = ", ".join(
        f"--{name.replace('_', '-')} was {shown(old)} and is now {shown(new)}"
        for name, (old, new) in changed.items()
    )
    return f"Settings differ from those of the result in {root}: {flags}."
