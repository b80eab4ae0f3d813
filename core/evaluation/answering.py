"""Asking one subject's questions, a stored piece at a time."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...storage.arrays import spans
from ...storage.evaluation.results import AnswerPiece
from ...storage.folder.pieces import scratch_path
from ...storage.hashing import fingerprint
from ...storage.progress import Advance
from ..benchmarks.items.mmlu import Benchmark, read_benchmark
from .backends.batching import Network
from .backends.language_model import LanguageModel, load_language_model, load_text_tokenizer
from .backends.local_backend import LocalBackend, network_of
from .backends.server_backend import ServerBackend
from .mmlu_job import MmluJob
from .passages import Passage, nearest_passages
from .prompts import Backend, Item

# Each piece computes the shared prefix again: at most 3% of its work.
_PIECE_QUESTIONS = 256


@dataclass(frozen=True)
class Answered:
    subject: str
    pieces: list[str]
    asked: int  # by this run


def retrieve_passages(job: MmluJob, advance: Advance) -> Path | None:
    """One pass over the corpus serves every subject. Returns a scratch folder."""
    if job.corpus is None:
        return None
    questions = benchmark_of(job).questions(job.settings.subjects, job.settings.limit)
    flat = [question for asked in questions.values() for question in asked]
    found = iter(nearest_passages(job.corpus, flat, job.settings.passages, advance))
    folder = scratch_path(job.root)
    folder.mkdir()
    for subject, asked in questions.items():
        (folder / fingerprint(subject)).write_text(json.dumps([next(found) for _ in asked]))
    return folder


def passages_of(job: MmluJob, subject: str, retrieved: Path | None) -> list[list[Passage]]:
    if retrieved is None:
        return [[]] * job.counts[subject]
    stored = json.loads((retrieved / fingerprint(subject)).read_text())
    return [[Passage(*passage) for passage in row] for row in stored]


def answer_subject(
    job: MmluJob, retrieved: Path | None, subject: str, advance: Advance
) -> Answered:
    settings, items = job.settings, _items(job, subject, retrieved)
    family = job.model_fingerprint, job.precision, settings.protocol, settings.max_input_length
    family += (settings.top_logprobs,) if settings.server else ()
    names, asked = [], 0
    for block in spans(len(items), _PIECE_QUESTIONS):
        prompts = [next(item.prompts()) for item in items[block]]
        piece = AnswerPiece.named(job.root, fingerprint(family, prompts))
        names.append(piece.name)
        if piece.is_done():
            advance(len(prompts))
            continue
        piece.write(answers=_backend(job, items).answer(items[block], advance))
        asked += len(prompts)
    return Answered(subject, names, asked)


def benchmark_of(job: MmluJob) -> Benchmark:
    return _benchmark(job.data, job.settings.encoding, job.run)


@lru_cache(maxsize=1)
def _benchmark(data: Path, encoding: str | None, run: str) -> Benchmark:
    return read_benchmark(data, encoding)


def _items(job: MmluJob, subject: str, retrieved: Path | None) -> list[Item]:
    benchmark = benchmark_of(job)
    shots = benchmark.dev.get(subject, [])[: job.settings.shots]
    pairs = zip(benchmark.test[subject], passages_of(job, subject, retrieved), strict=False)
    return [
        Item(question, shots, [passage.text for passage in passages], job.settings.protocol)
        for question, passages in pairs
    ]


def _backend(job: MmluJob, items: list[Item]) -> Backend:
    settings = job.settings
    tokenizer = job.tokenizer and _tokenizer(job.tokenizer, settings.trust_remote_code, job.run)
    if job.model is None:
        return ServerBackend(settings, tokenizer)
    choices = max(len(item.question.choices) for item in items)
    return LocalBackend(
        _network(job.model), tokenizer, settings.protocol, settings.max_input_length, choices
    )


@lru_cache(maxsize=1)
def _tokenizer(path: Path, trust_remote_code: bool, run: str) -> Any:
    return load_text_tokenizer(path, trust_remote_code)


@lru_cache(maxsize=1)
def _network(source: LanguageModel) -> Network:
    return network_of(load_language_model(source))
