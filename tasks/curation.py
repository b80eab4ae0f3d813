"""The tasks of the flows that write a corpus again."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..core.corpus.job import TextJob, prepare_curation
from ..core.corpus.settings import ReadingSettings
from ..core.retrieval.settings import KnnSettings
from ..storage.inputs.finding import InputFile
from .machine import on_this_machine
from .step import attach_summary, step

Summary = TypeVar("Summary")


@step(name="check")
def check(
    root: Path,
    settings: ReadingSettings,
    files: Sequence[InputFile],
    mapping: KnnSettings | None = None,
    more_paths: Sequence[Path] = (),
) -> TextJob:
    return on_this_machine(prepare_curation(root, settings, files, mapping, more_paths), settings)


@step(name="publish-and-report")
def publish(work: Callable[..., tuple[Summary, str]], arguments: tuple[Any, ...]) -> Summary:
    summary, markdown = work(*arguments)
    attach_summary(markdown)
    return summary
