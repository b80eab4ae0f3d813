"""Saying, before work starts, how a run's settings differ from those of the result it replaces."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...storage.errors import DamagedError
from ...storage.folder.job_records import RecordFile
from ..embed.settings import DEFAULT_MODEL

# They decide where or how the work is done, and not its result.
_NOT_SHAPING = {"devices", "workers", "scheduler", "shards", "memory", "allow_shrink", "on_error"}
_NOT_SHAPING |= {"concurrency", "timeout", "retries", "api_key_env", "min_accuracy", "device_map"}
_NOT_SHAPING |= {"task"}  # no flag sets it

# What they were in a release that did not have them. Any other was off.
_ONCE_FIXED: dict[str, Any] = {"unit": "chunk", "text_field": "text", "lang_field": "lang"}
_ONCE_FIXED |= {"search": "auto", "recall": 0.95}

Changed = dict[str, tuple[Any, Any]]


def changed_settings(root: Path, record: RecordFile, settings: Mapping[str, Any]) -> Changed:
    old: dict[str, Any] = {}
    with suppress(DamagedError, FileNotFoundError):
        old = record.read(root / record.name, lambda fields: _ONCE_FIXED | fields["settings"])
    if "model" in settings and {old.get("model"), settings["model"]} == {None, DEFAULT_MODEL}:
        settings = {**settings, "model": old.get("model")}
    return {
        name: (old.get(name), new)
        for name, new in settings.items()
        if old and name not in _NOT_SHAPING and (old[name] != new if name in old else new)
    }


def changes_text(root: Path, changed: Changed) -> str:
    def shown(value: object) -> str:
        return "off" if value is None or value is False else "on" if value is True else str(value)

    flags = ", ".join(
        f"--{name.replace('_', '-')} was {shown(old)} and is now {shown(new)}"
        for name, (old, new) in changed.items()
    )
    return f"Settings differ from those of the result in {root}: {flags}."
