"""Reading a benchmark in one of MMLU's layouts, or in any table."""

from pathlib import Path
from typing import NamedTuple

from ...storage.errors import InputError
from ...storage.evaluation.open_questions import QuestionFields, open_questions
from ...storage.evaluation.questions import subject_name
from ...storage.inputs.finding import find_input_files
from ...storage.inputs.text_files import reading_as
from ..benchmarks.mmlu import Benchmark, NoQuestions, Split, read_benchmark

_LABELS = "--question-field", "--answer-field"


class ReadBenchmark(NamedTuple):
    benchmark: Benchmark
    read_as: str


def read_any_benchmark(
    path: Path, question_field: str | None, answer_field: str | None, encoding: str | None
) -> ReadBenchmark:
    fields, refusal = QuestionFields(question_field, answer_field, *_LABELS), None
    if not (question_field or answer_field):
        try:
            return ReadBenchmark(read_benchmark(path, encoding), "multiple choice, as MMLU")
        except NoQuestions:
            pass
        except InputError as error:
            refusal = error
    try:
        with reading_as(encoding, "--encoding"):
            return _read_tables(path, fields)
    except InputError as error:
        if refusal is None or str(refusal) == str(error):
            raise
        raise InputError(f"{error} Nor is it in MMLU's layout: {refusal}") from error


def _read_tables(path: Path, fields: QuestionFields) -> ReadBenchmark:
    """Each file is a subject. In a folder, plain text only describes the tables."""
    files = find_input_files([str(path)]).files
    test: Split = {}
    read = set()
    for file in [file for file in files if file.format != "text"] or files:
        subject = subject_name(file.label.partition(".")[0]) or file.label
        subject = file.label if subject in test else subject
        test[subject], used = open_questions(file.path, subject, fields)
        answers = f"answers in {used.answer!r}" if used.answer else "no answers"
        read.add(f"questions in {used.question!r}, {answers}")
    return ReadBenchmark(Benchmark(test, {}), "; ".join(sorted(read)))
