"""Which lines are code or a table's rows, by their looks."""

import re
from typing import Any

import numpy as np
import pyarrow.compute

from ....storage.columns import string_column
from ....storage.ragged import Ragged

pc: Any = pyarrow.compute  # its functions are made at run time

# What may be done with a byte.
FREE, WHOLE_LINES, CODE, JOINED = range(4)

_STATEMENTS = (
    r".*(\{|\S[(\[]|\}[,;)]*|[)\]];|\s\\)",
    r"""[)\]]+[,:]?|['"]use \w+['"];?|[A-Z]+_\w+: \S+|\w+: \w+\[.*\]""",
    r"[a-z_]\S*( +\S+){0,4};",
    r"""([\w.*$-]+,? ){0,3}[\w.$\[\]"']+(: \S+)? *([-+*/|:]?=|<-) *[^=\s](.*[^.\s])?""",
    r"[a-z_][\w.:]*\(.*\),?",
    r"(async |def |class |if |elif |for |while |with |except ).*[)\]_.=].*:|class \w+:",
    r"import \S+( as \w+|, .*| from .*)?|from \S+ import .+|(package|module|use|require) \S+",
    r"#\s*(include|define|undef|if|ifdef|ifndef|endif|pragma)\b.*|@[\w.]+(\(.*)?",
    r"""(>>>|\$) .*|[rRu]?(\"\"\"|''').*|<[?!/a-zA-Z].*>|\(def.*|\\[a-z]+[{\[].*""",
    r"""(- )?[a-z_][\w.-]*:( \S+)?|"[^"]*": .*|[\[{]+["{\[].*""",
    r"(SELECT|INSERT INTO|CREATE TABLE|FROM|WHERE|GROUP BY|ORDER BY|RUN) .*[a-z*].*",
)
_STATEMENT = rf"^\s*({'|'.join(_STATEMENTS)})(\s+(#|//|/\*).*)?\s*$"
_COMMENT = r"^\x{FEFF}?\s*(#+(\s|$)|#[-=*!A-Z]|#[a-z]+[._]|//|/\*|--\s|;;|%+\s)"
_ROW = r"^\s*(\|.*\||\+[-=+]{3,}\+)\s*$"
_FENCE = r"^[\s>]*(([-*]|\d+\.) +)?(```+[^`]*|~~~\s*\w*\s*)$"
_INSTRUCTION = r"^#!|coding[:=]|^//\s*(go:|\+build)|\\\s*$"  # a comment that is read by a tool
_NEAR = 3  # lines, within which a second statement makes the first no accident
_MOSTLY, _SOME = 0.6, 0.15  # shares of statements among lines
_HEADER = 3  # lines of comment, which no page starts with


class _Lines:
    """Those of all the texts, end to end."""

    def __init__(self, texts: Ragged) -> None:
        is_edge = np.r_[True, texts.values == ord("\n")]
        is_edge[texts.offsets] = True
        self.text = Ragged(texts.values, np.flatnonzero(is_edge))
        self.numbers = np.arange(len(self.text))
        self.owners = texts.offsets.searchsorted(self.text.offsets[:-1], "right") - 1
        self.firsts = self.owners.searchsorted(self.owners)  # the first line of each one's text
        self._column = string_column(self.text)
        self.are_filled = self.match(r"^\s*\S", self.text.lengths > 0)

    def match(self, pattern: str, among: np.ndarray) -> np.ndarray:
        marks, lines = among.copy(), self._column.filter(among)
        marks[among] = pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)
        return marks

    def count(self, marks: np.ndarray) -> np.ndarray:
        """For each line, the marked ones in its text."""
        return np.bincount(self.owners, marks)[self.owners]

    def last(self, marks: np.ndarray) -> np.ndarray:
        """For each line, the last marked one before it in its text, or -1."""
        found = np.r_[-1, np.maximum.accumulate(np.where(marks, self.numbers, -1))[:-1]]
        return np.where(found >= self.firsts, found, -1)


def guards_of(texts: Ragged, are_joined: np.ndarray, code: bool, headers: bool) -> np.ndarray:
    """For each byte."""
    lines = _Lines(texts)
    are_joined = are_joined[lines.owners]
    comments, are_plain = _comments(lines, lines.are_filled & ~are_joined)
    own = lines.are_filled & ~comments & ~are_joined
    at_top = lines.last(own) < 0
    in_source, in_block = _code(lines, own, at_top)
    guards = np.where(in_source | in_block, WHOLE_LINES if code else CODE, FREE).astype(np.uint8)
    if headers:
        header = in_source & at_top & (are_plain | ~lines.are_filled)
        guards[header & ~lines.match(_INSTRUCTION, header)] = WHOLE_LINES
    guards[are_joined] = JOINED
    return np.repeat(guards, lines.text.lengths)


def _comments(lines: _Lines, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their lines, and those of them that neither open nor close one."""
    starts = lines.match(_COMMENT, among)
    opens = lines.match(r"^\x{FEFF}?\s*/\*", starts)
    closes = lines.match(r"\*/", among & (lines.count(opens) > 0))
    comments = starts | (lines.last(opens) > lines.last(closes))
    return comments, comments & ~(opens | closes)


def _code(lines: _Lines, own: np.ndarray, at_top: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines of source files, and those of blocks in other texts."""
    is_script = lines.match("^#!/", lines.numbers == lines.firsts)
    in_source = lines.count(lines.match(_STATEMENT, own & at_top) | is_script) > 0
    others = own & ~in_source
    fenced, statements = _fenced(lines, others), lines.match(_STATEMENT, others)
    has_header = lines.count(at_top & lines.are_filled & ~own) >= _HEADER
    needed = np.where(has_header, _SOME, _MOSTLY) * lines.count(own)
    in_source |= lines.count(statements & ~fenced) >= needed
    in_block = fenced | _indented(lines, lines.are_filled & ~in_source, statements)
    in_block |= _literal(lines, lines.are_filled & ~in_source)
    in_block |= lines.match('"""', others)  # a source file that was missed must still parse
    rows = lines.match(_ROW, others)
    return in_source, in_block | _clustered(lines, statements) | _clustered(lines, rows)


def _fenced(lines: _Lines, among: np.ndarray) -> np.ndarray:
    """As in Markdown, a fence is closed by one at least as long, or by the end of the text."""
    marks, fence, opened = np.zeros(len(lines.numbers), bool), b"", 0
    for line in np.flatnonzero(lines.match(_FENCE, among)).tolist():
        [(signs, rest)] = re.findall(rb"(?s)(`{3,}|~{3})(.*)", lines.text[line].tobytes())
        end = lines.owners.searchsorted(lines.owners[line], "right")
        if not fence or lines.owners[line] != lines.owners[opened]:
            fence, opened = signs, line
            marks[line:end] = True
        elif signs.startswith(fence) and not rest.strip():
            fence, marks[line + 1 : end] = b"", False
    return marks


def _indented(lines: _Lines, filled: np.ndarray, statements: np.ndarray) -> np.ndarray:
    """Not every such block, since the text of a web page is often indented as its HTML was."""
    deep, before = lines.match(r"^( {4}| {0,3}\t)", filled), lines.last(filled)
    starts = deep & ~((before >= 0) & deep[before])
    set_off = lines.match(r"^( {4}|\t)\S", starts & (lines.numbers - before == 2))
    colons = lines.match(r":\s*$", np.bincount(before[starts] + 1, None, len(deep) + 1)[1:] > 0)
    introduced, blocks = starts & (before >= 0) & (set_off | colons[before]), starts.cumsum() * deep
    has_enough = np.bincount(blocks, statements) >= _SOME * np.bincount(blocks)
    return deep & (has_enough | (np.bincount(blocks, introduced) > 0))[blocks]


def _literal(lines: _Lines, filled: np.ndarray) -> np.ndarray:
    """reStructuredText's blocks, which may be indented by less."""
    indented = lines.match(r"^\s", filled)
    opens = lines.match(r"^(\.\. (source)?code(-block)?::.*|([^.].*)?::)\s*$", filled & ~indented)
    above = lines.last(filled & ~indented)
    return indented & (above >= 0) & opens[above]


def _clustered(lines: _Lines, marks: np.ndarray) -> np.ndarray:
    """The marked lines that have another near them, and what stands between."""
    before = lines.last(marks)
    later = np.flatnonzero(marks & (before >= 0) & (lines.numbers - before <= _NEAR))
    found = np.zeros_like(marks)
    for step in range(_NEAR + 1):
        found[np.minimum(before[later] + step, later)] = True
    return found
