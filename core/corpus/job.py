"""A job's input made definite, and every check that can be made before work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...storage.curation import MAP
from ...storage.curation.result import require_only_shards
from ...storage.errors import InputError
from ...storage.folder.ownership import is_output_folder
from ...storage.inputs.finding import InputFile
from ..compute.threads import thread_count
from ..compute.working_memory import MIB, working_memory
from ..retrieval.settings import KnnSettings
from .files import (
    require_outside,
)
from .settings import ReadingSettings

# Compiled kernels, the Prefect client, and batches on their way to and from disk.
_FIXED = 128 * MIB
_PER_THREAD = 16 * MIB
_PER_DOCUMENT = 128
_PER_BYTE_OF_A_DOCUMENT = 16  # that a thread works on
_MOST_DOCUMENTS = (1 << 31) - 1


@dataclass(frozen=True)
class TextJob:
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


def prepare_curation(
    root: Path,
    settings: ReadingSettings,
    files: Sequence[InputFile],
    mapping: KnnSettings | None = None,
    more_paths: Sequence[Path] = (),
) -> TextJob:
    """`mapping` is given if the job will embed."""
    for path in more_paths:
        require_outside(path, root)
    require_only_shards(root)
    devices, read = ("cpu",), (files[0].path, files[-1].path, *more_paths)
    if mapping:
        from ..retrieval.job import prepare_corpus_job

        if any(root.glob(f"{MAP}/*")) and not is_output_folder(root / MAP):
            raise InputError(f"{root / MAP} was not written by Nearfield. Move it elsewhere.")
        embedding = prepare_corpus_job(root / MAP, mapping)
        settings = settings.model_copy(update={"model": mapping.model_name})  # as it is recorded
        devices, read = embedding.devices, (*read, *embedding.paths_read)
    job = TextJob(root, settings, devices, read)
    job.memory(0, 0)
    return job
