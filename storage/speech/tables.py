"""Tables of utterances: Common Voice's TSV, and Parquet or CSV with ids and durations."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pyarrow.types import is_temporal

from ..errors import InputError, Unusable
from ..inputs.delimited import TITLE_ADVICE, Evidence, Table, find_header, first_row
from ..inputs.fields import as_id, plain
from ..inputs.json_files import as_object
from ..inputs.parquet_files import ParquetTable
from ..inputs.streams import opened
from ..inputs.text_files import decoded
from .json_manifests import OTHER_AUDIO_FIELDS, nemo_utterance
from .utterance import Listing, Utterance, converted, optional_seconds

_TIMES = {"duration", "offset", "start", "end", "stop"}
_COLUMNS = {"id", "audio_filepath", "text", "speaker", *_TIMES}
_TOTALS = re.compile(r"(grand |sub ?)?(totals?|totaal|totale|sum|summe|somme|suma|gesamt):?")
_BATCH_ROWS = 4096

Row = dict[str, Any]


def parquet_listing(path: Path) -> Listing:
    def rows() -> Iterator[Row]:
        with opened(path) as raw:
            table = ParquetTable(raw)
            flat = [f.name for f in table.schema if not (f.type.num_fields or is_temporal(f.type))]
            wanted = _wanted(path, flat)
            for batch in table.batches([*wanted], _BATCH_ROWS):
                yield from batch.rename_columns([wanted[n] for n in batch.schema.names]).to_pylist()

    entries = converted(enumerate(rows(), start=1), partial(nemo_utterance, path.parent))
    return Listing(path, "row", entries)


def delimited_listing(path: Path) -> Listing:
    with opened(path) as raw:
        table = find_header(raw, _judge)
        if table is None:
            raise InputError(f"{_lacks_columns(path, first_row(raw))} {TITLE_ADVICE}")
        is_quoted = '"' in next(islice(decoded(raw, ""), table.header_line - 1, None))
    names = set(map(plain, table.names))
    if {"path", "sentence"} <= names and "duration" not in names:
        convert = partial(_common_voice, path.parent, _clip_durations(path.parent))
        # Common Voice's own files quote nothing, and their sentences hold stray quotes.
        table = replace(table, quoted=table.delimiter != "\t" or is_quoted)
        return Listing(path, "line", converted(_rows(path, table), convert))
    wanted = {plain(name): role for name, role in _wanted(path, table.names).items()}
    with opened(path) as raw:
        table = table.with_its_quoting(raw)

    def utterance(row: Row | Unusable) -> Utterance:
        fields = {role: as_object(row)[name] for name, role in wanted.items()}
        fields |= {name: fields[name].strip() for name in fields.keys() - {"text"}}
        if _TOTALS.fullmatch(plain(fields.get("audio_filepath") or fields.get("id", ""))):
            raise Unusable("it is a row of totals; remove it")
        if table.delimiter == ";":  # then a comma is surely a decimal one
            fields |= {name: fields[name].replace(",", ".") for name in fields.keys() & _TIMES}
        return nemo_utterance(path.parent, fields)

    return Listing(path, "line", converted(_rows(path, table), utterance))


def _judge(names: Collection[str]) -> Evidence:
    audio = any(name in names for name in ("audio_filepath", *OTHER_AUDIO_FIELDS))
    if audio + sum(name in names for name in ("id", "duration")) > 1:
        return "sure"
    if "audio_filepath" in names or (audio and "sentence" in names):
        return "named"
    return "guess" if audio else None


def _lacks_columns(path: Path, names: list[str]) -> InputError:
    return InputError(
        f"{path} has the columns {names[:20]}. It needs id and duration (in seconds), "
        "or audio_filepath."
    )


def _wanted(path: Path, names: list[str]) -> dict[str, str]:
    """The columns to read, each with the name that it goes by."""
    wanted = {name: plain(name) for name in names if plain(name) in _COLUMNS}
    if "audio_filepath" not in wanted.values():
        wanted |= {
            n: "audio_filepath" for n in [n for n in names if plain(n) in OTHER_AUDIO_FIELDS][:1]
        }
    roles = set(wanted.values())
    if len(roles) < sum(name in wanted for name in names):
        raise InputError(f"{path} has a column twice among {names[:20]}. Remove one.")
    if not _judge(roles):
        raise _lacks_columns(path, names)
    return wanted


def _rows(path: Path, table: Table) -> Iterator[tuple[int, Row | Unusable]]:
    with opened(path) as raw:
        yield from table.rows(raw, path)


def _clip_durations(folder: Path) -> dict[str, str]:
    if not (path := folder / "clip_durations.tsv").is_file():
        return {}
    with opened(path) as raw:
        table = find_header(raw, lambda names: "named" if "clip" in names else None)
        rows = [row for _, row in table.rows(raw, path) if isinstance(row, dict)] if table else []
    return {row["clip"]: row.get("duration[ms]", "") for row in rows}


def _common_voice(folder: Path, milliseconds: dict[str, str], found: Row | Unusable) -> Utterance:
    row = as_object(found)
    if not (clip := row.get("path")):
        raise Unusable("it has no path")
    source = {"audio": str(folder / "clips" / clip), "text": row.get("sentence")}
    duration = optional_seconds(milliseconds.get(clip))
    source["speaker"] = row.get("client_id")
    return Utterance(as_id(Path(clip).stem), duration and duration / 1000, source)
