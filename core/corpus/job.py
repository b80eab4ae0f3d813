"""A job's input made definite, and every check that can be made before work starts."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...storage.curation import MAP
from ...storage.curation.result import require_only_shards
from ...storage.errors import InputError
from ...storage.folder.ownership import is_output_folder
from ...storage.formats.text_files import reading_as
from ...storage.inputs.finding import InputFile
from ...storage.inputs.path_lists import spelled_out
from ...storage.inputs.remote import is_remote
from ..compute.working_memory import MIB, working_memory
from ..retrieval.settings import KnnSettings, ReadingSettings
from .files import corpus_files

# Compiled kernels, the Prefect client, and batches on their way to and from disk.
_FIXED = 128 * MIB
_PER_THREAD = 16 * MIB
_PER_DOCUMENT = 128
_PER_BYTE_OF_A_DOCUMENT = 16  # that a thread works on
_MOST_DOCUMENTS = (1 << 31) - 1


@dataclass(frozen=True)
class CurationJob:
    root: Path
    settings: ReadingSettings
    devices: tuple[str, ...] = ("cpu",)
    paths_read: tuple[Path, ...] = ()
    available_memory: int | None = None  # to each of its processes, if that is known

    def memory(self, documents: int, longest: int) -> int:
        """The working memory. Raises if `--memory` is too small."""
        if documents > _MOST_DOCUMENTS:
            raise InputError(f"One run takes at most {_MOST_DOCUMENTS:,} documents.")
        reserved = self.reserved(documents, longest)
        return working_memory(self.settings.memory_bytes, reserved, self.available_memory)

    def reserved(self, documents: int, longest: int) -> int:
        per_thread = _PER_THREAD + _PER_BYTE_OF_A_DOCUMENT * longest
        return _FIXED + thread_count() * per_thread + _PER_DOCUMENT * documents


def thread_count() -> int:
    """A worker's share of the cores is set in PyTorch, which is too slow to import for that."""
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else len(os.sched_getaffinity(0))


def text_files(inputs: Sequence[str], root: Path, settings: ReadingSettings) -> list[InputFile]:
    with reading_as(settings.encoding, "--encoding"):
        found = corpus_files(spelled_out(inputs), settings)
    for file in found.files:
        if file.format == "tokens":
            raise InputError(f"{file.path} holds tokens. Name the text that they were made from.")
        _require_outside(file.path, root)
    return found.files


def _require_outside(path: Path, root: Path) -> None:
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


def prepare_curation(
    root: Path,
    settings: ReadingSettings,
    files: Sequence[InputFile],
    mapping: KnnSettings | None = None,
    more_paths: Sequence[Path] = (),
) -> CurationJob:
    """`mapping` is given if the job will embed."""
    for path in more_paths:
        _require_outside(path, root)
    require_only_shards(root)
    devices, read = ("cpu",), (files[0].path, files[-1].path, *more_paths)
    if mapping:
        from ..retrieval.job import prepare_corpus_job

        if any(root.glob(f"{MAP}/*")) and not is_output_folder(root / MAP):
            raise InputError(f"{root / MAP} was not written by Nearfield. Move it elsewhere.")
        embedding = prepare_corpus_job(root / MAP, mapping)
        settings = settings.model_copy(update={"model": mapping.model_name})  # as it is recorded
        devices, read = embedding.devices, (*read, *embedding.paths_read)
    job = CurationJob(root, settings, devices, read)
    job.memory(0, 0)
    return job
