"""Two documents side by side for the report: where they share the most, and where they differ."""

import re
from typing import NamedTuple, Self

import numpy as np

from ...compute.slicing import frozen
from ...corpus.documents import Documents
from ...text.characters import folding
from ...text.words import read_grams, room_for
from ..report import EXCERPT_CHARACTERS, Example, Marked

_SHOWN_WORDS = 70
_AROUND = 5  # words on each side of a difference
_DIFFERENCES = 3
_PART_HEAD = re.compile(rb"[\xfe\xff]([^\t\n]*)[^\n]*\n")


class _Read(NamedTuple):
    text: bytes
    hashes: np.ndarray  # of each gram
    spans: np.ndarray  # its words
    places: np.ndarray  # each word's bytes

    @classmethod
    def of(cls, stored: Documents, document: int) -> Self:
        text = frozen(stored.compared(np.array([document])).values)
        count, _ = read_grams(text, folding(), words := room_for(len(text)))
        spans = words.spans[:count]
        return cls(text.tobytes(), words.hashes[:count], spans, words.places[: spans[-1, 1]])

    def covered(self, grams: np.ndarray) -> np.ndarray:
        """Marks the words of the marked grams."""
        first, end = (np.bincount(one, None, len(self.places) + 1) for one in self.spans[grams].T)
        return np.cumsum(first - end)[:-1] > 0

    def shown(self, marks: np.ndarray, first: int, end: int) -> Marked:
        """The words from `first` to `end`, and the signs before the next."""
        first, end = int(first), min(int(end), len(marks))
        place = self.places[first, 0] if first else 0
        last = self.places[end, 0] if end < len(marks) else len(self.text)
        stretches = []
        for start, stop in _runs(marks[first:end]) + first:
            begin, after = max(self.places[start, 0], place), self.places[stop - 1, 1]
            stretches += [(self.text[place:begin], False), (self.text[begin:after], True)]
            place = after
        stretches.append((self.text[place:last], False))
        shown = [(_readable(some), is_shared) for some, is_shared in stretches]
        return [("[…] " * (first > 0), False), *shown, ("[…]" * (end < len(marks)), False)]


def _runs(marks: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)


def _readable(text: bytes) -> str:
    text = _PART_HEAD.sub(lambda head: b"\n[" + (head[1] or b"part 1") + b"]\n", text)
    shown = re.sub(r"\s*\n\s*\n\s*\n", "\n\n", text.decode(errors="ignore"))
    return shown[: 2 * EXCERPT_CHARACTERS] + " […] " * (len(shown) > 2 * EXCERPT_CHARACTERS)


def pair_example(
    stored: Documents, document: int, other: int, figure: str, labels: tuple[str, str]
) -> Example:
    one, two = _Read.of(stored, document), _Read.of(stored, other)
    shared = np.isin(one.hashes, two.hashes), np.isin(two.hashes, one.hashes)
    marks = one.covered(shared[0]), two.covered(shared[1])
    first = _densest(marks[0])
    inside = (one.spans[:, 0] >= first) & (one.spans[:, 1] <= first + _SHOWN_WORDS)
    opposite = _densest(two.covered(np.isin(two.hashes, one.hashes[inside])))
    return Example(
        figure,
        stored.id_of(document),
        one.shown(marks[0], first, first + _SHOWN_WORDS),
        stored.id_of(other),
        two.shown(marks[1], opposite, opposite + _SHOWN_WORDS),
        labels,
        (_differences(one, shared[0], marks[0]), _differences(two, shared[1], marks[1])),
    )


def _densest(marks: np.ndarray) -> int:
    """The first word of the excerpt with the most marks. It starts on one, if it can."""
    sums = np.r_[0, np.cumsum(marks)]
    within = sums[np.minimum(np.arange(len(marks)) + _SHOWN_WORDS, len(marks))] - sums[:-1]
    return 0 if len(marks) <= _SHOWN_WORDS else int(np.argmax(2 * within + marks))


def _differences(read: _Read, shared: np.ndarray, marks: np.ndarray) -> list[Marked]:
    """The longest stretches that the other lacks."""
    runs = _runs(~shared)
    longest = np.sort(np.argsort(runs[:, 0] - runs[:, 1], kind="stable")[:_DIFFERENCES])
    words = ((read.spans[start, 0], read.spans[stop - 1, 1]) for start, stop in runs[longest])
    most = _SHOWN_WORDS // len(longest) if len(longest) else 0
    return [read.shown(marks, first, min(end, first + most + _AROUND)) for first, end in words]
