import html
import re

import pytest
from markdown_it import MarkdownIt

from nearfield.core.job.report import as_markdown, markdown_table

MARKUP = [
    "[a](http://x.invalid) ![b](c) <b>d</b> &amp;",
    "*a* _b_ `c` ~~d~~ | e \\",
    "# a",
    "- a",
    "+ a",
    "> a",
    "1. a",
    "---",
]


@pytest.mark.parametrize("text", MARKUP)
def test_text_stays_text_in_a_markdown_table_and_list(text):
    render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
    table = render(markdown_table(("a", "b"), [("name", text)]))
    [_, cell] = re.findall("<td>([^<]*)</td>", table)
    [item] = re.findall("^<ul>\n<li>([^<]*)</li>", render(f"- {as_markdown(text)}"))
    assert html.unescape(cell) == html.unescape(item) == text
