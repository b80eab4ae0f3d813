"""What every job's report shares: one offline page, and tables for the Prefect UI."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from ..storage.atomic import write_text

REPORT = "report.html"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~!@]|(?<=\w):(?=/)|(?<=www)\.")


@dataclass(frozen=True)
class Bar:
    low: float
    high: float
    count: int


def write_page(path: Path, template: str, settings: Mapping[str, Any], **content: Any) -> None:
    """`page.html.jinja` also needs `created`, `counts` and `seconds`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    flags = {
        f"--{name.replace('_', '-')}": value
        for name, value in sorted(settings.items())
        if value is not None
    }
    page = environment.get_template(template).render(name=path.parent.name, flags=flags, **content)
    write_text(path, page)


def markdown_table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [header, ("---", "---"), *(map(as_markdown, row) for row in rows)]
    return "\n".join(f"| {name} | {value} |" for name, value in lines)


def as_markdown(text: str) -> str:
    """A document's id, say, stays text: it makes no link, image, tag or new row."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
