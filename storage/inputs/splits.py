"""Telling by their names that some files are a test split, beside the training split."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from .finding import InputFile
from .history import history_of

_WORD = r"(?P<word>train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?)"
_FOLDER = re.compile(rf"(?:.*[-_.= ])?{_WORD}(?:[-_. ]?(?:\d+|set|data|split))?")
_RECORDS = re.compile(rf"(?P<before>.*?[-_. ])??{_WORD}(?:set|data)?(?:[-_. \d].*)?")
# A single text, such as `training.md` or `test_plan.txt`, is seldom a split.
_TEXT = re.compile(rf"(?P<before>.*[-_. ])?{_WORD}[-_.\d]*(?:\.(?:txt|text|raw|tokens)\b.*)?")
_CODE = {".py", ".js", ".ts", ".c", ".cc", ".cpp", ".h", ".java", ".go", ".rs", ".rb", ".sh"}
_TEXT_FORMATS = "text", "lines", "sections"


def require_one_split(files: Sequence[InputFile]) -> None:
    if found := two_splits(files):
        test, train = found
        raise InputError(
            f"The input has {test} beside the training split {train.name}, and a model would "
            f"be trained on both. Name the training split alone, as in '{_pattern(train)}', "
            "or give --all-splits."
        )
    if merged := history_of(files).merged_splits:
        raise InputError(
            f"`order` has mixed {merged}, and a model would be trained on both. Order the "
            "training split alone, or give --all-splits."
        )


def two_splits(files: Sequence[InputFile]) -> tuple[Path, Path] | None:
    """A test split, and the training split beside it."""
    siblings: dict[tuple[Path, str], dict[bool, Path]] = {}
    for path, found in _named_as_splits(files):
        splits = siblings.setdefault((path.parent, found.groupdict().get("before") or ""), {})
        splits.setdefault(found["word"].startswith("train"), path)
        if len(splits) == 2:
            return splits[False], splits[True]
    return None


def _named_as_splits(files: Sequence[InputFile]) -> Iterator[tuple[Path, re.Match[str]]]:
    folders: dict[Path, bool] = {}  # whether all that is read there is plain text
    for file in files:
        is_text = file.format in _TEXT_FORMATS
        if found := (_TEXT if is_text else _RECORDS).fullmatch(file.path.name.lower()):
            yield file.path, found
        folders[file.path.parent] = is_text and folders.get(file.path.parent, True)
    above: dict[Path, bool] = {}
    for folder, is_text in folders.items():
        above |= {one: is_text and above.get(one, True) for one in (folder, *folder.parents)}
    for folder, is_text in above.items():
        found = _FOLDER.fullmatch(folder.name.lower())
        if found and not (is_text and any(one.suffix in _CODE for one in folder.iterdir())):
            yield folder, found


def _pattern(train: Path) -> Path:
    """For all its shards."""
    if train.is_dir():
        return train
    return train.with_name(re.sub(r"(?i)(train).*", r"\1*", train.name))
