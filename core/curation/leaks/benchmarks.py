"""The questions of all the benchmarks that a run is given, numbered end to end."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from ....storage.errors import InputError, warn_once
from ....storage.evaluation.questions import Question
from ....storage.hashing import fingerprint
from ...benchmarks.mmlu import flat, locate_benchmark
from ...evaluation.any_benchmark import read_any_benchmark
from ...evaluation.overlap import CopyFinder, is_too_short
from ..settings import DecontaminateSettings


@dataclass(frozen=True)
class Sought:
    """What a worker needs in order to read them."""

    paths: tuple[Path, ...]
    fields: tuple[str | None, str | None]
    encoding: str | None
    fingerprint: str = ""


class Benchmarks:
    def __init__(self, sought: Sought) -> None:
        read = [read_any_benchmark(path, *sought.fields, sought.encoding) for path in sought.paths]
        self.each = [flat(one.benchmark.test) for one in read]
        self.read_as = [one.read_as for one in read]
        names = [path.name for path in sought.paths]
        self.names = [p.name if names.count(p.name) == 1 else str(p) for p in sought.paths]
        self.questions: list[Question] = [question for some in self.each for question in some]
        self.owners = [number for number, some in enumerate(self.each) for _ in some]

    @cached_property
    def finder(self) -> CopyFinder:
        return CopyFinder(self.each[0], *self.each)

    def name_of(self, number: int) -> str:
        question = self.questions[number]
        return f"{question.subject} {question.index}"


@lru_cache(maxsize=1)
def benchmarks_of(sought: Sought) -> Benchmarks:
    benchmarks = Benchmarks(sought)
    if _fingerprint(benchmarks) != sought.fingerprint:
        raise InputError("--data changed during the run. Run the job again.")
    return benchmarks


def _fingerprint(benchmarks: Benchmarks) -> str:
    return fingerprint([[(q.subject, q.text, q.choices) for q in some] for some in benchmarks.each])


def sought_for(settings: DecontaminateSettings) -> Sought:
    paths = tuple(dict.fromkeys(map(locate_benchmark, settings.data)))
    asked = paths, (settings.question_field, settings.answer_field), settings.encoding
    benchmarks = Benchmarks(Sought(*asked))
    for path, questions, read_as in zip(paths, benchmarks.each, benchmarks.read_as, strict=True):
        if all(map(is_too_short, questions)):
            warn_once(
                f"Every question in {str(path)!a} is too short to tell from ordinary text "
                f"({read_as}). Check --question-field and --answer-field."
            )
    return Sought(*asked, _fingerprint(benchmarks))
