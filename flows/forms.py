"""What a flow's schema needs for its form in the UI."""

from typing import Any

from ..core.jobs import JobKind
from ..core.settings import holds_path

# `$` alone would let a last newline through.
_ONE_LINE = r"^[^\r\n]*$(?!\n)"


def shape_form(schema: Any, job: JobKind) -> None:
    """Required fields come first, and a path is one line."""
    groups = [(one["properties"], one.get("required", [])) for one in schema.definitions.values()]
    for fields, required in [(schema.properties, schema.required), *groups]:
        for position, name in enumerate(sorted(fields, key=lambda name: name not in required)):
            fields[name] = fields.pop(name) | {"position": position}
            if holds_path(name):
                _keep_to_one_line(fields[name])


def _keep_to_one_line(field: dict[str, Any]) -> None:
    if field.get("type") == "string":
        field["pattern"] = _ONE_LINE
    for part in [*field.get("anyOf", []), *filter(None, [field.get("items")])]:
        _keep_to_one_line(part)
