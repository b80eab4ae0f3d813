"""What a flow's schema needs for its form in the UI."""

from copy import deepcopy
from typing import Any

from ...core.job.kinds import JobKind
from .paths import path_kind

# `$` alone would let a last newline through.
_ONE_LINE = r"^[^\r\n]*$(?!\n)"


def form_schema(job: JobKind) -> dict[str, Any]:
    """Required fields come first, and a path is one line."""
    schema = job.load_flow().parameters.model_copy(deep=True)
    if job.one_of:
        _offer_a_tab_for_each(schema, job.one_of)
    for field in schema.properties.values():
        if "$ref" in field:  # pydantic leaves out a description that repeats the group's own
            group = schema.definitions[field["$ref"].rpartition("/")[2]]
            field.setdefault("description", group.get("description"))
    groups = [(one["properties"], one.get("required", [])) for one in schema.definitions.values()]
    for fields, required in [(schema.properties, schema.required), *groups]:
        for position, name in enumerate(sorted(fields, key=lambda name: name not in required)):
            fields[name] = fields.pop(name) | {"position": position}
            if name == "model" and "anyOf" in fields[name]:
                _as_a_plain_field(fields[name])  # left empty, it names no model
            if path_kind(name, fields[name], fields is not schema.properties):
                _keep_to_one_line(fields[name])
    return schema.model_dump(exclude_unset=True)


def _offer_a_tab_for_each(schema: Any, names: tuple[str, ...]) -> None:
    """A form can only mark a field as required or optional, so each is required in its own tab."""
    settings = schema.properties["settings"]
    whole = schema.definitions[settings.pop("$ref").rpartition("/")[2]]
    settings["anyOf"] = [{"$ref": f"#/definitions/with_{name}"} for name in names]
    for name in names:
        tab = schema.definitions[f"with_{name}"] = deepcopy(whole)
        _as_a_plain_field(field := tab["properties"][name])
        tab |= {"title": field["title"], "required": [name]}


def _as_a_plain_field(field: dict[str, Any]) -> None:
    del field["default"]
    field |= field.pop("anyOf")[0]  # the other is null


def _keep_to_one_line(field: dict[str, Any]) -> None:
    if field.get("type") == "string":
        field["pattern"] = _ONE_LINE
    for part in [*field.get("anyOf", []), *filter(None, [field.get("items")])]:
        _keep_to_one_line(part)
