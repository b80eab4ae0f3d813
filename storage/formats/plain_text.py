"""Text files that hold many documents."""

import html
import re
from collections.abc import Iterable, Iterator

from ..errors import Unusable
from . import limits

_WIKI_START = re.compile(r'<doc id="([^"]*)"')


def sections(lines: Iterable[str], start: str | None) -> Iterator[tuple[int, str]]:
    """Each with its first line. One begins where `start` matches, or else after a blank line."""
    pattern, first, held, size, after_blank = start and re.compile(start), 1, [], 0, False
    for number, line in enumerate(lines, start=1):
        begins = pattern.search(line.rstrip("\n")) if pattern else after_blank and line.strip()
        if begins or not held:
            if text := "".join(held).strip():
                yield first, text
            first, held, size = number, [], 0
        held.append(line)
        limits.check_record(size := size + len(line))
        after_blank = not line.strip()
    if text := "".join(held).strip():
        yield first, text


def wiki_sections(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return sections(lines, f"^{_WIKI_START.pattern}")


def wiki_articles(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, str] | Unusable]]:
    """WikiExtractor's default form, in which `<doc id="…" …>` and `</doc>` enclose each."""
    for line, text in wiki_sections(lines):
        if (start := _WIKI_START.match(text)) and text.endswith("\n</doc>"):
            body = text.removesuffix("</doc>").partition("\n")[2]
            yield line, {"id": start[1], "text": html.unescape(body.strip())}
        else:
            yield line, Unusable("it does not run from a <doc> line to a </doc> line")
