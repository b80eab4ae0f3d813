"""A condition in SQL, checked before any work by a DuckDB that is cut off from all else."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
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
_NUMBER, _TEXT = "1", "'1'::TEXT"
_SAMPLES: dict[str, Use] = {_NUMBER: "number", _TEXT: "text", "TIMESTAMP '2000-01-01'": "time"}
_SAMPLES |= {"['1']": "text", "[1]": "text"}  # a list stays one, whatever the use
_ROUNDS, _MOST_TRIES = ([_NUMBER], [_TEXT], [*_SAMPLES]), 1000
_EXAMPLE = "such as: score >= 3 AND meta.site <> 'example.org'"


@dataclass(frozen=True)
class Condition:
    sql: str  # in which each field is one column, named by its whole path
    uses: dict[str, Use]


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=dict(_SEALED))
    database.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
    return database


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parse_condition(text: str) -> Condition:
    with connect() as database:
        tree = _tree(database, text)
        nodes = list(_nodes(root := tree["statements"][0]["node"]["where_clause"]))
        _require_plain(database, nodes)
        spellings: dict[str, str] = {}  # to DuckDB, a name's case does not count
        for node in (node for node in nodes if node["class"] == "COLUMN_REF"):
            name = ".".join(node["column_names"])
            node["column_names"] = [spellings.setdefault(name.lower(), name)]
        if not spellings:
            raise InputError(f"--where names no field. Write a condition {_EXAMPLE}")
        uses: dict[str, Use] = dict.fromkeys(sorted(spellings.values()), "number")
        uses.update((name, "code") for name in _beside_text(nodes))
        for term in _terms(root):
            own = _uses(database, _sql(database, tree, term), sorted({*_fields(_nodes(term))}))
            uses |= {name: use for name, use in own.items() if use != "number"}
        return Condition(_sql(database, tree, root), uses)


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


def _fields(nodes: Iterable[Any]) -> Iterator[str]:
    return (node["column_names"][0] for node in nodes if node["class"] == "COLUMN_REF")


def _require_plain(database: duckdb.DuckDBPyConnection, nodes: list[Any]) -> None:
    unsteady = {name for (name,) in database.execute(_UNSTEADY).fetchall()}
    for node in nodes:
        if node["class"] not in _PLAIN:
            kind = node["class"].lower()
            raise InputError(f"--where looks at one record's fields, and can hold no {kind}.")
        if node["type"] == "ARRAY_EXTRACT" and _is_text(node["children"][1]):
            raise InputError("--where takes a nested field with a dot, as in meta.site.")
        if (name := node.get("function_name")) in unsteady:
            raise InputError(f"--where must give the same result in every run, so not {name}().")


def _is_text(node: Any) -> bool:
    return node.get("literal", {}).get("kind") == "STRING"


def _beside_text(nodes: list[Any]) -> Iterator[str]:
    for node in nodes:
        children = list(_children(node))
        has_text = any(map(_is_text, children))
        to_text = any(one.get("type_name", "").upper() in ("VARCHAR", "TEXT") for one in children)
        if has_text or to_text:
            yield from _fields(children)


def _terms(node: Any) -> Iterator[Any]:
    """What AND, OR and NOT join."""
    if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
        for child in _children(node):
            yield from _terms(child)
    else:
        yield node


def _sql(database: duckdb.DuckDBPyConnection, tree: Any, condition: Any) -> str:
    tree["statements"][0]["node"]["where_clause"] = condition
    [[query]] = database.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    return query.partition(" WHERE ")[2]


def _uses(database: duckdb.DuckDBPyConnection, term: str, fields: list[str]) -> dict[str, Use]:
    """The plainest types with which the term works."""
    errors, each = [], (product(some, repeat=len(fields)) for some in _ROUNDS)
    for samples in islice(chain.from_iterable(each), _MOST_TRIES):
        row = dict(zip(fields, samples, strict=True))
        columns = "".join(f", {sample} AS {_quoted(name)}" for name, sample in row.items())
        try:  # in a WHERE, which can look at no other row
            database.execute(f"SELECT 1 FROM (SELECT 1{columns}) WHERE ({term}) IS NULL").fetchall()
        except duckdb.Error as error:
            errors.append(error)
            # Text may fail for what it says, as in a cast, where a record's will not.
            if not (
                isinstance(error, duckdb.DataError | duckdb.InvalidInputException)
                and _TEXT in samples
            ):
                continue
        return {name: _SAMPLES[sample] for name, sample in row.items()}
    raise InputError(f"--where cannot be used: {first_line(errors[0])}")
