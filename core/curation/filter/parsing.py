"""A condition in SQL, checked before any record is read. DuckDB parses it, cut off from all else."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import duckdb

from ....storage.errors import InputError, first_line

VERSION = 1, duckdb.__version__
# What the condition takes a field for. `code` is compared with text, which a number can equal.
Use = Literal["number", "code", "text", "time"]

_SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}
_PLAIN = {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION"}
_PLAIN |= {"CONSTANT", "FUNCTION", "OPERATOR", "TYPE"}
_UNSTEADY = """SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'
    OR stability = 'CONSISTENT_WITHIN_QUERY' AND len(parameters) = 0"""
_SAMPLES: dict[Use, str] = {"number": "1", "text": "'1'::TEXT", "time": "TIMESTAMP '2000-01-01'"}
_EXAMPLE = "such as: score >= 3 AND meta.site <> 'example.org'"


@dataclass(frozen=True)
class Condition:
    sql: str  # in which each field is one column, named by its whole path
    uses: dict[str, Use]


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=dict(_SEALED))
    database.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
    return database


def quoted(name: str) -> str:
    return str(duckdb.ColumnExpression('"' + name.replace('"', '""') + '"'))


def parse_condition(text: str) -> Condition:
    with connect() as database:
        tree = _tree(database, text)
        nodes = list(_nodes(tree["statements"][0]["node"]["where_clause"]))
        _require_plain(database, nodes)
        for node in (node for node in nodes if node["class"] == "COLUMN_REF"):
            node["column_names"] = [".".join(node["column_names"]).lower()]
        if not (fields := sorted(set(_fields(nodes)))):
            raise InputError(f"--where names no field. Write a condition {_EXAMPLE}")
        [[query]] = database.execute(
            "SELECT json_deserialize_sql(?)", [json.dumps(tree)]
        ).fetchall()
        sql = query.partition(" WHERE ")[2]
        if error := _error(database, sql, dict.fromkeys(fields, "NULL")):
            raise InputError(f"--where cannot be used: {first_line(error)}")
        beside_text = set(_beside_text(nodes))
        uses = {name: _use(database, sql, fields, name, name in beside_text) for name in fields}
    return Condition(sql, uses)


def _tree(database: duckdb.DuckDBPyConnection, text: str) -> Any:
    def parsed(condition: str) -> Any:
        asked = "SELECT json_serialize_sql(?)", [f"SELECT 1 WHERE {condition}"]
        return json.loads(database.execute(*asked).fetchall()[0][0])

    def around(tree: Any) -> list[Any]:
        return [one["node"] | {"where_clause": None} for one in tree["statements"]]

    if (tree := parsed(text))["error"]:
        raise InputError(f"--where is not SQL: {tree['error_message']}. Write it {_EXAMPLE}")
    if around(tree) != around(parsed("true")):
        raise InputError(f"--where takes one condition and nothing after it, {_EXAMPLE}")
    return tree


def _children(value: Any) -> Iterator[Any]:
    """The nearest expressions within it."""
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict) and "class" in inner:
            yield inner
        elif isinstance(inner, dict | list):
            yield from _children(inner)


def _nodes(node: Any) -> Iterator[Any]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _fields(nodes: list[Any]) -> Iterator[str]:
    return (node["column_names"][0] for node in nodes if node["class"] == "COLUMN_REF")


def _require_plain(database: duckdb.DuckDBPyConnection, nodes: list[Any]) -> None:
    unsteady = {name for (name,) in database.execute(_UNSTEADY).fetchall()}
    for node in nodes:
        if node["class"] not in _PLAIN:
            kind = node["class"].lower()
            raise InputError(f"--where looks at one record's fields, and can hold no {kind}.")
        if (name := node.get("function_name")) in unsteady:
            raise InputError(f"--where must give the same result in every run, so not {name}().")


def _beside_text(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        children = list(_children(node))
        has_text = any(one.get("literal", {}).get("kind") == "STRING" for one in children)
        to_text = any(one.get("type_name", "").upper() in ("VARCHAR", "TEXT") for one in children)
        if has_text or to_text:
            yield from _fields(children)


def _error(database: duckdb.DuckDBPyConnection, sql: str, row: dict[str, str]) -> Exception | None:
    columns = ", ".join(f"{value} AS {quoted(name)}" for name, value in row.items())
    try:  # in a WHERE, which can look at no other row
        database.execute(f"SELECT 1 FROM (SELECT {columns}) WHERE ({sql}) IS NULL").fetchall()
    except duckdb.Error as error:
        return error
    return None


def _use(
    database: duckdb.DuckDBPyConnection, sql: str, fields: list[str], name: str, beside_text: bool
) -> Use:
    """The first type with which the condition works, while the other fields are null."""
    for use, sample in _SAMPLES.items():
        if not _error(database, sql, dict.fromkeys(fields, "NULL") | {name: sample}):
            return "code" if use == "number" and beside_text else use
    return "text"
