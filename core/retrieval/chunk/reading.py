"""The chunk stage: read a corpus in parts, chunk what is new, and number the chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....storage.errors import DamagedError
from ....storage.folder.pieces import scratch_path
from ....storage.formats.text_files import reading_as
from ....storage.inputs.finding import InputFile
from ....storage.inputs.parts import Part, cut_into_parts
from ....storage.inputs.remote import absolute_name
from ....storage.nemo.datasets import open_dataset
from ...corpus.files import corpus_fields, corpus_files
from ...job.crew import Crew, even_parts
from ...text.tokenizer import require_vocabulary
from ..job import CorpusJob
from ..settings import IndexSettings
from ..summary import Changes
from .chunk_store import ChunkStore
from .joining import Joined, join_parts
from .new_documents import load_chunker
from .part_reading import STORED_INDEX, parts_at_once, read_parts

_PASSES = 3


@dataclass(frozen=True)
class ChunkedCorpus:
    documents: str  # the document table's piece
    inputs: list[str]  # as they were named
    skipped: int = 0
    skipped_path: Path | None = None
    changes: Changes | None = None
    fields: str | None = None  # their piece


def chunk_corpus(
    job: CorpusJob, inputs: Sequence[str], settings: IndexSettings, crew: Crew
) -> ChunkedCorpus:
    with reading_as(settings.encoding):
        found = corpus_files(inputs, settings)
    for _ in range(_PASSES):
        joined = _read(job, settings, found.files, crew)
        if joined:
            named = list(map(absolute_name, inputs))
            return ChunkedCorpus(
                joined.table,
                named,
                joined.skipped,
                joined.skipped_path,
                joined.changes,
                joined.fields,
            )
        crew.progress.note("Stored chunks are damaged. The corpus is read again to rebuild them.")
    raise DamagedError(f"Chunks in {job.root} are damaged as they are written. Check its disk.")


def _read(
    job: CorpusJob, settings: IndexSettings, files: list[InputFile], crew: Crew
) -> Joined | None:
    shared = scratch_path(job.root)
    paths = job.chunking.tokenizer, files[0].path, files[-1].path
    asked = job, settings, files, shared
    plan = crew.one("plan-reading", _plan_if_seen, {p: _size(p) for p in paths}, *asked)
    if plan is None:
        crew.progress.note("The workers do not see the corpus or the tokenizer. It is read here.")
        crew, plan = Crew(crew.progress), _plan(*asked)
    parts, at_once = plan
    shards = even_parts(len(parts), max(crew.shards(), -(-len(parts) // at_once)))
    segments = [segment for part in parts for segment in part]
    size = sum(segment.stop - segment.start for segment in segments)
    over = {"over": [parts[shard] for shard in shards], "total": size, "unit": "bytes"}
    done = crew.each("chunk", read_parts, job, settings, shared, **over)
    read = [part for shard in done for part in shard]
    return crew.one("number-chunks", join_parts, job, settings, segments, read)


def _size(path: Path) -> int | bool:
    return path.stat().st_size if path.is_file() else path.exists()


def _plan_if_seen(
    sizes: dict[Path, int],
    job: CorpusJob,
    settings: IndexSettings,
    files: list[InputFile],
    shared: Path,
) -> tuple[list[Part], int] | None:
    """A cluster need share only the output folder and the model."""
    seen = all(_size(path) == size for path, size in sizes.items())
    return _plan(job, settings, files, shared) if seen else None


def _plan(
    job: CorpusJob, settings: IndexSettings, files: list[InputFile], shared: Path
) -> tuple[list[Part], int]:
    """The parts, and how many of them a worker like this one reads at once."""
    for file in files:
        if file.format == "tokens":
            tokenizer = load_chunker(job.chunking).tokenizer
            require_vocabulary(tokenizer, open_dataset(file.path).facts, file.path)
    shared.mkdir(exist_ok=True)
    ChunkStore(job.root, job.chunking.fingerprint).numbers.save(shared / STORED_INDEX)
    with reading_as(settings.encoding):
        return cut_into_parts(files, corpus_fields(settings)), parts_at_once()
