"""The chunk stage: read a corpus in parts, chunk what is new, and number the chunks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....storage.errors import DamagedError
from ....storage.folder.pieces import scratch_path
from ....storage.inputs.finding import InputFiles
from ....storage.inputs.parts import cut_into_parts
from ....storage.inputs.remote import absolute_name
from ....storage.nemo.datasets import open_dataset
from ...corpus.batches import PartReader
from ...corpus.documents import Documents, StoredReader
from ...corpus.files import corpus_fields, corpus_files
from ...job.crew import Crew, even_parts
from ...text.tokenizer import require_vocabulary
from ..job import CorpusJob
from ..settings import IndexSettings
from .chunk_store import ChunkStore
from .joining import ChunkedCorpus, join_parts
from .new_documents import load_chunker
from .part_reading import STORED_INDEX, parts_at_once, read_parts

_PASSES = 3

_Corpus = InputFiles | Sequence[PartReader]


def chunk_corpus(
    job: CorpusJob, inputs: Sequence[str] | Documents, settings: IndexSettings, crew: Crew
) -> ChunkedCorpus:
    """Of a user's files, or of the documents that another job has stored."""
    if isinstance(inputs, Documents):
        corpus = [StoredReader.of(part, number) for number, part in enumerate(inputs.parts)]
        named = [str(part.path) for part in inputs.parts]
    else:
        corpus, named = corpus_files(inputs, settings), list(map(absolute_name, inputs))
    for _ in range(_PASSES):
        if joined := _read(job, settings, corpus, crew):
            return replace(joined, inputs=named)
        crew.progress.note("Stored chunks are damaged. The corpus is read again to rebuild them.")
    raise DamagedError(f"Chunks in {job.root} are damaged as they are written. Check its disk.")


def _read(
    job: CorpusJob, settings: IndexSettings, corpus: _Corpus, crew: Crew
) -> ChunkedCorpus | None:
    shared, files = scratch_path(job.root), corpus.files if isinstance(corpus, InputFiles) else []
    paths = job.chunking.tokenizer, *(file.path for file in files[:1] + files[-1:])
    asked = job, settings, corpus, shared
    plan = crew.one("plan-reading", _plan_if_seen, {p: _size(p) for p in paths}, *asked)
    if plan is None:
        crew.progress.note("The workers do not see the corpus or the tokenizer. It is read here.")
        crew, plan = Crew(crew.progress), _plan(*asked)
    readers, at_once = plan
    shards = even_parts(len(readers), max(crew.shards(), -(-len(readers) // at_once)))
    parts, numbered = [reader.part for reader in readers], list(enumerate(readers))
    size = sum(segment.size for part in parts for segment in part)
    over = {"over": [numbered[shard] for shard in shards], "total": size, "unit": "bytes"}
    done = crew.each("chunk", read_parts, job, settings, shared, **over)
    read = [part for shard in done for part in shard]
    return crew.one("number-chunks", join_parts, job, settings, parts, read)


def _size(path: Path) -> int | bool:
    return path.stat().st_size if path.is_file() else path.exists()


def _plan_if_seen(sizes: dict[Path, int], *asked: Any) -> tuple[Sequence[PartReader], int] | None:
    """A cluster need share only the output folder and the model."""
    return _plan(*asked) if all(_size(path) == size for path, size in sizes.items()) else None


def _plan(
    job: CorpusJob, settings: IndexSettings, corpus: _Corpus, shared: Path
) -> tuple[Sequence[PartReader], int]:
    """A reader for each part, and how many of them a worker like this one runs at once."""
    if isinstance(corpus, InputFiles):
        for file in (file for file in corpus.files if file.format == "tokens"):
            tokenizer = load_chunker(job.chunking).tokenizer
            require_vocabulary(tokenizer, open_dataset(file.path).facts, file.path)
        fields = corpus_fields(settings)
        corpus = [PartReader(part, fields) for part in cut_into_parts(corpus.files, fields)]
    shared.mkdir(exist_ok=True)
    ChunkStore(job.root, job.chunking.fingerprint).numbers.save(shared / STORED_INDEX)
    return corpus, parts_at_once()
