"""The tasks of the flows that write a corpus again."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..core.curation.job import prepare_curation
from .step import attach_summary, step

Summary = TypeVar("Summary")

check = step(name="check")(prepare_curation)


@step(name="publish-and-report")
def publish(work: Callable[..., tuple[Summary, str]], arguments: tuple[Any, ...]) -> Summary:
    summary, markdown = work(*arguments)
    attach_summary(markdown)
    return summary
