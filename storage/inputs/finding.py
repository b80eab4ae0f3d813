"""From the paths, folders and globs that a user names to a list of files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from ..corpus.parquet_export import is_export
from ..curation import CORPUS, corpus_in
from ..curation.listing import listing_around
from ..errors import InputError, warn_once
from ..folder.ownership import is_output_folder
from ..formats.arrow_files import DATASET_SPLITS, DATASET_STATE, saved_dataset_files
from ..formats.corpus_formats import FORMATS
from ..formats.delimited import Evidence, find_header
from ..formats.endings import plain_suffix
from ..formats.fields import USUAL_TEXT_FIELDS
from ..formats.json_files import json_unit
from ..formats.record_text import SEVERAL, settled_text
from ..formats.streams import opened
from ..formats.text_files import decoded, reading_as
from ..nemo.datasets import dataset_paths, open_dataset
from ..nemo.side_file import SIDE_MARK
from .remote import local_path

_Found = tuple[dict[Path, str], list[Path]]  # with the files that are passed over

_BY_ENDING: dict[str, str] = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".csv", ".tsv"], "table"),
    **dict.fromkeys([".txt", ".text", ".md", ".rst"], "text"),
}
_ABOUT_THE_DATA = re.compile(
    r"readme([._-][a-z]{2}([_-][a-z]{2})?)?|licen[cs]e([._-](mit|apache|bsd|l?gpl))?|dataset_infos?"
)
_WIKI_NAME = re.compile(r"wiki_\d+(\.\w+)?")  # WikiExtractor's
_ENDINGS = (
    f"{', '.join(_BY_ENDING)}, each perhaps followed by .gz, .zst, .xz or .bz2, and .bin/.idx"
)


@dataclass(frozen=True)
class InputFile:
    path: Path
    format: str  # one of `FORMATS`
    label: str  # the path below what the user named; stands in for a missing id
    encoding: str | None = None  # that the user named

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with reading_as(self.encoding), opened(self.path) as raw:
            yield raw

    @cached_property
    def unit(self) -> str:
        """What its records' numbers count. For JSON, that takes a look at the file."""
        if self.format != "jsonl":
            return FORMATS[self.format].unit
        with reading_as(self.encoding):
            return json_unit(self.path)


def place(file: InputFile, line: int) -> str:
    """Where a record stands, for a message."""
    return str(file.path) if file.format == "text" else f"{file.path}, {file.unit} {line}"


@dataclass(frozen=True)
class InputFiles:
    files: list[InputFile]
    passed_over: list[Path]  # found in a folder or by a glob, but not part of a corpus

    def warn_of_others(self) -> None:
        if others := [file for file in self.passed_over if not _describes_data(file)]:
            warn_once(
                f"Files passed over as not corpus files: {len(others):,}, such as {others[0]}"
            )


def find_input_files(
    inputs: Sequence[str], any_text: bool = False, encoding: str | None = None
) -> InputFiles:
    """Files in the order named, and sorted by path within a folder or glob. Each counts once.

    With `any_text`, a file that is named and has no known ending is text.
    """
    if not inputs:
        raise InputError("Name at least one input file, folder or glob.")
    formats: dict[Path, str] = {}
    passed_over: list[Path] = []
    bases: list[Path] = []
    for named in inputs:
        path = corpus_in(given := local_path(named))
        with reading_as(encoding):
            found, others = _in_result(given, any_text) or _at(path, any_text)
        if not found:
            raise InputError(f"{path} has no corpus files. Nearfield reads {_ENDINGS}.")
        formats.update(found)
        passed_over += others
        bases.append(next(folder for folder in (path, *path.parents) if folder.is_dir()))
    base = os.path.commonpath(bases)
    files = [
        InputFile(path, kind, os.path.relpath(path, base), encoding)
        for path, kind in formats.items()
    ]
    return InputFiles(files, [path for path in passed_over if path not in formats])


def _at(path: Path, any_text: bool) -> _Found:
    if any_text and path.is_file() and not _format(path) and path.suffix != ".idx":
        return {path: "text"}, []
    candidates = _candidates(path)
    found = _corpus_among(path, {file: kind for file, kind in candidates if kind})
    return found, [file for file, _ in candidates if file not in found]


def _in_result(named: Path, any_text: bool) -> _Found | None:
    """All that a cleaned corpus's record lists, in its order, whatever the formats and names."""
    if (listing := listing_around(named)) is None:
        return None
    folder = corpus_in(named)
    others = [file for file in listing.unlisted() if file.is_relative_to(folder)]
    if folder == named and (added := next(filter(_format_in_folder, others), None)):
        raise InputError(
            f"{added} is no part of the result in {listing.root}. Name that folder to read the "
            "result alone, or name the files with a glob."
        )
    found: dict[Path, str] = {}
    for file in listing.intact_shards(folder):
        found[file] = _format(file) or (None if any_text else _format_by_content(file)) or "text"
    return found, others


def _corpus_among(named: Path, found: dict[Path, str]) -> dict[Path, str]:
    """Beside other files, a table with no text describes them, and an export would repeat them."""
    found = _without_dataset_extras(found)
    exports = {file for file, kind in found.items() if kind == "parquet" and is_export(file)}
    found = {file: kind for file, kind in found.items() if file not in exports} or found
    others: dict[Path, str] = {file: kind for file, kind in found.items() if kind != "table"}
    if others:
        _refuse_tokens_beside_text(named, others)
        _refuse_tables_of_text(named, [file for file in found if file not in others], others)
    return others or found


def _without_dataset_extras(found: dict[Path, str]) -> dict[Path, str]:
    """Arrow files that `save_to_disk` does not list count only alone: they may be caches."""
    arrow = {file for file in found if _BY_ENDING.get(file.suffix.lower()) == "arrow"}
    extras = {file for file in found if file.name == DATASET_SPLITS and arrow}
    for folder in {file.parent for file in arrow}:
        if (listed := saved_dataset_files(folder)) is not None:
            extras.add(folder / DATASET_STATE)
            arrow -= set(listed)
    return {
        file: kind for file, kind in found.items() if file not in extras and file not in arrow
    } or found


def _refuse_tokens_beside_text(named: Path, found: dict[Path, str]) -> None:
    tokens = [file for file, kind in found.items() if kind == "tokens"]
    others = [file for file, kind in found.items() if kind != "tokens"]
    if tokens and others:
        raise InputError(
            f"{named} holds both {tokens[0].name} and {others[0].name}. If one was made from the "
            "other, each document would be read twice. Name the files to read, or a glob for each "
            "kind, such as '*.bin'."
        )


def _refuse_tables_of_text(named: Path, tables: list[Path], others: dict[Path, str]) -> None:
    """Beside text files, a smaller table may only list them with a caption or an abstract."""
    if not (with_text := list(filter(_has_text_column, tables))):
        return
    if set(others.values()) != {"text"} or _size(with_text) > _size(others):
        raise InputError(
            f"{named} holds tables such as {with_text[0].name}, and other corpus files such as "
            f"{next(iter(others)).name}. Name the files to read, or a glob for each kind, such as "
            f"'*{with_text[0].suffix}'."
        )


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.exists())


def _has_text_column(table: Path) -> bool:
    def judge(names: list[str]) -> Evidence:
        has_text = {"text", *USUAL_TEXT_FIELDS} & set(names) or settled_text(names) == SEVERAL
        return "guess" if has_text else None

    with suppress(InputError), opened(table) as raw:
        return bool(find_header(raw, judge))
    return False


def _candidates(path: Path) -> list[tuple[Path, str | None]]:
    index, data = dataset_paths(path)
    if index.is_file() and (path in (index, data) or not path.exists()):
        open_dataset(path)  # for its errors
        return [(data, "tokens")]
    if path.is_dir():
        return [(file, _format_in_folder(file)) for file in walk_files(path)]
    if path.is_file():
        if (kind := _format(path) or _format_by_content(path)) is None:
            raise InputError(f"Cannot tell the format of {path}. Nearfield reads {_ENDINGS}.")
        return [(path, kind)]
    if path.exists():
        raise InputError(f"{path} is a pipe or a device. Save the corpus to a file first.")
    candidates: list[tuple[Path, str | None]] = []
    for match in glob_matches(path, "input"):
        if match.is_dir():
            candidates += _candidates(match)
        else:
            candidates.append((match, _format_in_folder(match)))
    outputs = {folder for folder in {file.parent for file, _ in candidates} if is_own_work(folder)}
    return [(file, kind) for file, kind in candidates if file.parent not in outputs]


def glob_matches(path: Path, role: str) -> list[Path]:
    # The part that exists is literal, even if a folder's name has brackets.
    base = next(folder for folder in path.parents if folder.is_dir())
    pattern = str(path.relative_to(base))
    matches = sorted(base / name for name in glob.glob(pattern, root_dir=base, recursive=True))
    if not matches:
        problem = "matches no file" if glob.has_magic(pattern) else "does not exist"
        raise InputError(f"The {role} {path} {problem}.")
    return matches


def is_own_work(folder: Path) -> bool:
    """Whether it is in an output folder, and outside the corpus that a job wrote there."""
    if any(
        one.name == CORPUS and one == corpus_in(one.parent) for one in (folder, *folder.parents)
    ):
        return False
    return any(map(is_output_folder, (folder, *folder.parents)))


def walk_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or is_output_folder(folder):
        return
    try:
        children = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    for child in children:
        if child.name.startswith((".", "~$")):  # the second is Office's lock file
            continue
        if child.is_dir():
            yield from walk_files(child, above | {real})
        else:
            yield child


def _format(path: Path) -> str | None:
    if path.suffix == ".bin" and path.with_suffix(".idx").is_file():
        return "tokens"
    if _WIKI_NAME.fullmatch(path.name) and not plain_suffix(path):
        return _format_by_content(path)
    return _BY_ENDING.get(plain_suffix(path))


def _format_by_content(path: Path) -> str | None:
    """For a file with no ending."""
    if plain_suffix(path) or not path.is_file():
        return None
    with opened(path) as raw:
        start = decoded(raw, None).read(256).lstrip()
    return "jsonl" if start.startswith("{") else "wiki" if start.startswith("<doc ") else None


def _describes_data(path: Path) -> bool:
    is_index = path.suffix == ".idx" and path.with_suffix(".bin").is_file()
    return is_index or path.name in (DATASET_SPLITS, DATASET_STATE) or _is_notice(path)


def _is_notice(path: Path) -> bool:
    return SIDE_MARK in path.name or bool(_ABOUT_THE_DATA.fullmatch(path.stem.lower()))


def _format_in_folder(path: Path) -> str | None:
    return None if _is_notice(path) else _format(path)
