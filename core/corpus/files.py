"""A corpus's files and fields, as a job's settings choose them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...storage.errors import InputError
from ...storage.formats.documents import Fields
from ...storage.inputs.finding import InputFile, InputFiles, find_input_files
from ...storage.inputs.path_lists import spelled_out
from ...storage.inputs.remote import is_remote
from .settings import ReadingSettings


def corpus_fields(settings: ReadingSettings) -> Fields:
    text, more = settings.text_field, {"split_at": settings.split_at, "kept": settings.kept_fields}
    return Fields(text, settings.id_field, is_named=text != "text", **more)


def corpus_files(inputs: Sequence[str], settings: ReadingSettings) -> InputFiles:
    found = find_input_files(inputs, settings.splits, settings.encoding)
    found.warn_of_others()
    if not settings.splits:
        return found
    if all(file.format != "text" for file in found.files):
        raise InputError("--split and --split-at are for text files, and the input has none.")
    parts = "lines" if settings.split == "lines" else "sections"
    files = [replace(file, format=parts) if file.format == "text" else file for file in found.files]
    return replace(found, files=files)


def text_files(inputs: Sequence[str], root: Path, settings: ReadingSettings) -> list[InputFile]:
    found = corpus_files(spelled_out(inputs), settings)
    for file in found.files:
        if file.format == "tokens":
            raise InputError(f"{file.path} holds tokens. Name the text that they were made from.")
        require_outside(file.path, root)
    return found.files


def require_outside(path: Path, root: Path) -> None:
    if path.resolve().is_relative_to(root):
        raise InputError(f"--out would write over the input {path}. Name another folder.")


def require_apart(files: Sequence[InputFile], others: Sequence[InputFile]) -> None:
    """A link, hard or symbolic, is another name for the same file."""
    against = {_identity(one.path): one.path for one in others}
    for file in files if against else ():
        if other := against.get(_identity(file.path)):
            named = "" if other == file.path else f" as {other}"
            raise InputError(
                f"{file.path} is both an input and in --against{named}, so all of it would go."
            )


def _identity(path: Path) -> object:
    with suppress(OSError):  # its reader will say what is wrong
        found = path.stat()
        return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()
    return path


def check_local_inputs(inputs: Sequence[str], root: Path, settings: ReadingSettings) -> None:
    """The flow checks them too, but a mistyped path should not wait for a server."""
    if inputs and not any(map(is_remote, inputs)):
        text_files(inputs, root, settings)
