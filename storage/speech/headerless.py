"""Tables with no header, whose columns are named by the user or plain from the first row."""

from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError, warn_once
from ..formats.delimited import Table, headerless_readings
from .layout import Layout
from .utterance import AUDIO_ENDINGS

_LJSPEECH = "id", "text", "normalized_text"
_LJSPEECH_AUDIO = "wavs/{id}.wav"


def headerless_table(path: Path, raw: BinaryIO, layout: Layout) -> tuple[Table, Layout] | None:
    readings = headerless_readings(raw)
    if names := list(layout.columns):
        fitting = (one for one in readings if len(names) in (len(one.names), len(_cells(one))))
        if (table := next(fitting, None)) is None:
            found = len(readings[0].names)
            raise InputError(
                f"{len(names)} columns are named, and the first row of {path} has {found}."
            )
        return replace(table, names=names), layout
    table = readings[0]
    delimiter, cells = table.delimiter, table.names if table.delimiter == "," else _cells(table)
    first = "".join(cells[:1]).strip()
    if Path(first).suffix.lower() in AUDIO_ENDINGS and _is_text_alone(cells[1:]):
        names = ["audio_filepath", "text"][: len(cells)]
    elif delimiter == "|" and _say_one_text(cells[1:]) and _is_ljspeech(path.parent, first, layout):
        names = list(_LJSPEECH[: len(cells)])
        layout = replace(layout, audio_pattern=layout.audio_pattern or _LJSPEECH_AUDIO)
    else:
        return None
    warn_once(f"{str(path)!a} has no header. Its columns are taken as {', '.join(names)}.")
    return replace(table, names=names), layout


def _cells(table: Table) -> list[str]:
    """With those that a quote without its partner has joined."""
    return table.delimiter.join(table.names).split(table.delimiter)


def _is_text_alone(cells: list[str]) -> bool:
    """A number could be a duration, a speaker or what is said."""
    return not cells or (len(cells) == 1 and any(map(str.isalpha, cells[0])))


def _say_one_text(cells: list[str]) -> bool:
    """Other corpora have LJSpeech's layout with a speaker before or after the text."""
    if len(cells) != 2 or not cells[1].strip():
        return len(cells) in (1, 2)
    written, spoken = (cell.casefold()[:200] for cell in cells)
    return SequenceMatcher(None, written, spoken, autojunk=False).ratio() >= 0.5


def _is_ljspeech(folder: Path, name: str, layout: Layout) -> bool:
    if len(name) > 200 or "\0" in name:
        return False
    return (folder / (layout.audio_pattern or _LJSPEECH_AUDIO).replace("{id}", name)).is_file()
