"""Which of a flow's parameters are paths, as its schema says, and making those absolute."""

from pathlib import Path
from typing import Any

from ...core.job.kinds import JOBS
from ...core.job.output_folder import require_local
from ...core.job.settings import PathKind, absolute_path

Fields = dict[str, Any]


def path_kind(name: str, field: Fields, is_setting: bool) -> PathKind | None:
    sources = (job.source.parameter for job in JOBS.values() if job.source)
    return field.get("path") if is_setting else "always" if name in ("out", *sources) else None


def choices_of(field: Fields, schema: Fields) -> list[Fields]:
    return [
        schema["definitions"][one["$ref"].rpartition("/")[2]] if "$ref" in one else one
        for one in field.get("anyOf") or field.get("allOf") or [field]
    ]


def fields_of(choices: list[Fields]) -> Fields:
    return {name: field for one in choices for name, field in one.get("properties", {}).items()}


def absolute_paths(parameters: Fields, schema: Fields, folder: Path) -> Fields:
    """With their relative paths, and those of their settings, taken from `folder`."""

    def absolute(name: str, value: Any, field: Fields, is_setting: bool) -> Any:
        if isinstance(value, dict):
            own = fields_of(choices_of(field, schema))
            return {key: absolute(key, one, own.get(key, {}), True) for key, one in value.items()}
        return absolute_path(value, path_kind(name, field, is_setting), folder)

    require_local(parameters.get("out"))
    fields = fields_of([schema])
    return {n: absolute(n, value, fields.get(n, {}), False) for n, value in parameters.items()}
