"""The report of these jobs: counts, and pairs of texts as examples."""

from collections.abc import Sequence
from typing import NamedTuple

from ...storage.folder.job_records import RecordFile, timestamp
from ..corpus.job import TextJob
from ..job.output_folder import REPORT
from ..job.report import markdown_summary, write_page

EXAMPLES = 8  # on each side of a threshold
EXCERPT_CHARACTERS = 700

Marked = list[tuple[str, bool]]  # stretches of a text, and whether the other text shares each


class Example(NamedTuple):
    figure: str
    name: str
    text: Marked
    other_name: str
    other_text: Marked
    labels: tuple[str, str] = ("", "")  # what became of each
    differences: tuple[list[Marked], list[Marked]] | None = None  # what only each one has


class Section(NamedTuple):
    title: str
    note: str
    examples: list[Example]


class Listing(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def write_report(
    job: TextJob,
    record: RecordFile,
    counts: list[tuple[str, str]],
    seconds: dict[str, float],
    sections: Sequence[Section],
    bars: dict[str, dict[str, float]] | None = None,
    listing: Listing | None = None,
) -> str:
    """`bars` are shares, under titles. Returns the counts as Markdown."""
    settings = {
        name: " ".join(value) or None if isinstance(value, list) else value
        for name, value in job.settings.model_dump(mode="json").items()
    }
    write_page(
        job.root / REPORT,
        "curation/report.html.jinja",
        settings,
        holds=record.holds,
        created=timestamp(),
        counts=counts,
        seconds=seconds,
        sections=sections,
        bars=bars or {},
        listing=listing,
    )
    return markdown_summary(counts, seconds)
