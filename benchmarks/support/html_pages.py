"""A site's pages as a crawler's plainest extraction gives them, menus and all."""

from html.parser import HTMLParser
from pathlib import Path


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def page_texts(folder: Path) -> dict[str, str]:
    texts = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*.html"))):
        (parser := _Text()).feed(path.read_text(errors="replace"))
        lines = "".join(parser.pieces).splitlines()
        texts[str(path.relative_to(folder))] = "\n".join(filter(str.strip, lines))
    return texts
