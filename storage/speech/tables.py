"""Tables of utterances: Common Voice's TSV, and Parquet or CSV with ids and durations."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from ..errors import InputError
from ..text_files import Unusable, as_id, decoded, opened
from .json_manifests import nemo_utterance
from .utterance import Listing, Utterance, converted, optional_seconds

_COLUMNS = ("id", "duration", "audio_filepath", "offset", "text", "speaker")
_AUDIO_COLUMNS = ("path", "audio", "wav")
_DECIMAL_COMMA = re.compile(r"\d+,(\d+)")
_BATCH_ROWS = 4096

Row = dict[str, Any]


def parquet_listing(path: Path) -> Listing:
    def rows() -> Iterator[Row]:
        with opened(path) as raw:
            table = pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            plain = [field.name for field in table.schema_arrow if field.type.num_fields == 0]
            wanted = _wanted(path, plain)
            for batch in table.iter_batches(_BATCH_ROWS, columns=[*wanted], use_threads=False):
                yield from batch.rename_columns([wanted[n] for n in batch.schema.names]).to_pylist()

    entries = converted(enumerate(rows(), start=1), partial(nemo_utterance, path.parent))
    return Listing(path, "row", entries)


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    quoted: bool


def delimited_listing(path: Path) -> Listing:
    delimiter, header, quoted = _header(path)
    names = {_plain(name) for name in header}
    if {"path", "sentence"} <= names and "duration" not in names:
        convert = partial(_common_voice, path.parent, _clip_durations(path.parent))
        # Common Voice's own files quote nothing, and their sentences hold stray quotes.
        quoting = csv.QUOTE_NONE if delimiter == "\t" and not quoted else csv.QUOTE_MINIMAL
        return Listing(path, "line", converted(_rows(path, quoting), convert))
    wanted = {_plain(name): role for name, role in _wanted(path, header).items()}

    def utterance(row: Row) -> Utterance:
        fields = {role: _whole(row)[name] for name, role in wanted.items()}
        for name in {"duration", "offset"} & fields.keys():
            comma = _DECIMAL_COMMA.fullmatch(fields[name].strip())
            if comma and (delimiter == ";" or len(comma[1]) != 3):  # 1,234 could be either
                fields[name] = fields[name].replace(",", ".")
        return nemo_utterance(path.parent, fields)

    return Listing(path, "line", converted(_rows(path, csv.QUOTE_MINIMAL), utterance))


def _plain(name: str) -> str:
    return name.strip().lower()


def _wanted(path: Path, names: list[str]) -> dict[str, str]:
    """The columns to read, each with the name that it goes by."""
    wanted = {name: _plain(name) for name in names if _plain(name) in _COLUMNS}
    if "audio_filepath" not in wanted.values():
        wanted |= {
            n: "audio_filepath" for n in [n for n in names if _plain(n) in _AUDIO_COLUMNS][:1]
        }
    roles = set(wanted.values())
    if len(roles) < len(wanted) or len(set(names) & wanted.keys()) < sum(
        n in wanted for n in names
    ):
        raise InputError(f"{path} has a column twice among {names[:20]}. Remove one.")
    if not ({"id", "duration"} <= roles or "audio_filepath" in roles):
        raise InputError(
            f"{path} has the columns {names[:20]}. It needs id and duration (in seconds), "
            "or audio_filepath."
        )
    return wanted


def _header(path: Path) -> _Header:
    with opened(path) as raw:
        line = next((line for line in decoded(raw, None) if line.strip()), "")
    delimiter = max("\t,;", key=line.count)
    return _Header(delimiter, next(csv.reader([line], delimiter=delimiter), []), '"' in line)


def _rows(path: Path, quoting: Any) -> Iterator[tuple[int, Row]]:
    """A row whose cells do not match the header has only the key ""."""
    delimiter, header, _ = _header(path)
    names = [_plain(name) for name in header]
    with opened(path) as raw:
        reader = csv.reader(decoded(raw, ""), delimiter=delimiter, quoting=quoting, strict=True)
        filled = (cells for cells in reader if any(cell.strip() for cell in cells))
        try:
            next(filled, None)
            for cells in filled:
                if any(cells[len(names) :]) or (
                    len(cells) < len(names) and quoting != csv.QUOTE_NONE
                ):
                    yield reader.line_num, {"": f"{len(cells)} cells under {len(names)} columns"}
                else:
                    yield reader.line_num, {n: c for n, c in zip(names, cells, strict=False) if n}
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from error


def _whole(row: Row) -> Row:
    if "" in row:
        raise Unusable(f"it has {row['']}")
    return row


def _clip_durations(folder: Path) -> dict[str, str]:
    path = folder / "clip_durations.tsv"
    rows = _rows(path, csv.QUOTE_NONE) if path.is_file() else []
    return {row.get("clip", ""): row.get("duration[ms]", "") for _, row in rows}


def _common_voice(folder: Path, milliseconds: dict[str, str], row: Row) -> Utterance:
    if not (clip := _whole(row).get("path")):
        raise Unusable("it has no path")
    source = {"audio": str(folder / "clips" / clip), "text": row.get("sentence")}
    duration = optional_seconds(milliseconds.get(clip))
    source["speaker"] = row.get("client_id")
    return Utterance(as_id(Path(clip).stem), duration and duration / 1000, source)
