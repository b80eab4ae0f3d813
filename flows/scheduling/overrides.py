"""Turning `FIELD=VALUE` into a run's parameters, by the schema of its deployment."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from ...core.settings import absolute_paths
from ...storage.errors import InputError

Fields = dict[str, Any]


def overridden(parameters: Fields, schema: Fields, assignments: Sequence[str]) -> Fields:
    """Field by field: Prefect alone would replace a whole group of settings."""
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {name}: write FIELD=VALUE, such as k=8.")
        path = name.strip().replace("-", "_").split(".")
        if path[0] not in schema.get("properties", {}):
            path.insert(0, "settings")
        change = _value(name, text, _kinds(name, path, schema))
        for part in reversed(path):
            change = {part: change}
        parameters = _merged(parameters, absolute_paths(change, Path.cwd()))
    return parameters


def _kinds(name: str, path: list[str], schema: Fields) -> set[str]:
    choices = [schema]
    for part in path:
        fields = {key: one for c in choices for key, one in c.get("properties", {}).items()}
        if part not in fields:
            near = get_close_matches(part, [*fields, *schema.get("properties", {})])
            hint = f" Did you mean {near[0]}?" if near else ""
            raise InputError(f"--set {name}: there is no such field.{hint}")
        choices = [
            schema["definitions"][one["$ref"].rpartition("/")[2]] if "$ref" in one else one
            for one in fields[part].get("anyOf") or fields[part].get("allOf") or [fields[part]]
        ]
    return {one.get("type", "string") for one in choices}


def _value(name: str, text: str, kinds: set[str]) -> Any:
    if "string" in kinds and not (text == "null" and "null" in kinds):
        return text
    if "array" in kinds and not text.startswith("["):
        return [text]
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(f"--set {name}: the value is not valid YAML.") from None


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: _merged(old.get(name), value) for name, value in new.items()}
