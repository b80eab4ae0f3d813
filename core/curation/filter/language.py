"""The languages of a part's texts, by CLD2, from samples of each."""

from collections.abc import Collection
from importlib.metadata import version

import numpy as np
import pycld2

from ....storage.curation.pieces import StepPiece
from ....storage.folder.contents import Array
from ....storage.hashing import array_fingerprint, fingerprint
from ...compute.compiled import kernel
from ...corpus.documents import StoredPart
from .codes import CODES, NUMBERS, OTHER, UNKNOWN
from .texts import Texts, in_batches

VERSION = 1, version("pycld2")
# A glance reads a stretch from each kilobyte, and a look reads the most, at twice the size.
_STRETCH_BYTES, _LEAST_STRETCHES, _MOST_STRETCHES = 128, 3, 16
_ENGLISH = CODES.index("en")
_CLEAR_PERCENT = 95
_FEW_LETTERS = 256
_FEW_BYTES = 32  # “napkin” is taken for Hungarian


class LanguagePiece(StepPiece):
    """Each document's three main languages, the largest first."""

    codes, percents = Array(), Array()  # a code is a place in `CODES`
    is_guess = Array()  # from a word or two

    def share_in(self, languages: Collection[str]) -> np.ndarray:
        percents = self.percents
        inside = (percents * np.isin(CODES, list(languages))[self.codes]).sum(1)
        return (inside / np.maximum(percents.sum(1), 1)).astype(np.float32)


def identify_part(part: StoredPart, wanted: np.ndarray) -> LanguagePiece:
    name = fingerprint("languages", VERSION, part.name, array_fingerprint(wanted))
    if not (piece := LanguagePiece.named(part.root, name)).is_intact():
        found = np.zeros((part.documents, 7), np.uint8)
        found[wanted] = np.concatenate([found[:0], *in_batches(identify, part, wanted)])
        codes, percents = found[:, :3].copy(), found[:, 3:6].copy()
        piece.write(codes=codes, percents=percents, is_guess=found[:, 6] > 0)
    return piece


def identify(texts: Texts) -> np.ndarray:
    """Three codes and three percentages for each, and whether that is a guess."""
    text, starts, stops = texts.values, texts.starts, texts.stops
    counts = np.clip((stops - starts) >> 10, _LEAST_STRETCHES, _MOST_STRETCHES)
    found = _detect(text, starts, stops, counts, _STRETCH_BYTES, guess=False)

    def look(rows: np.ndarray, guess: bool) -> None:
        most = np.full(np.count_nonzero(rows), _MOST_STRETCHES)
        found[rows] = _detect(text, starts[rows], stops[rows], most, 2 * _STRETCH_BYTES, guess)

    is_guess = (found[:, 0] == 0) & (stops - starts < _FEW_BYTES)
    is_unclear = (found[:, 0] == 0) | (found[:, 3] < _CLEAR_PERCENT)
    # At a glance Spanish may pass for Galician. English has no such neighbour.
    is_doubted = is_unclear | (found[:, 0] != _ENGLISH)
    look(is_doubted & (stops - starts > counts * _STRETCH_BYTES), guess=False)
    # Asked to guess at a long text, CLD2 takes any language that it lacks for English.
    is_short = found[:, 6] < _FEW_LETTERS
    look(is_unclear & is_short, guess=True)
    percents = found[:, 3:6] * (found[:, :3] > 0)
    rest = (100 - percents.sum(1)) * (percents.sum(1) < _CLEAR_PERCENT)
    codes = np.c_[found[:, :3], np.where(is_short, CODES.index(UNKNOWN), CODES.index(OTHER))]
    percents = np.c_[percents, rest]
    largest = np.argsort(-percents, axis=1, kind="stable")[:, :3]
    each = (np.take_along_axis(one, largest, 1) for one in (codes, percents))
    return np.column_stack([*each, is_guess]).astype(np.uint8)


def _detect(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    counts: np.ndarray,
    size: int,
    guess: bool,
) -> np.ndarray:
    """Three codes, three percentages, and the bytes of the words that were read."""
    room = np.empty((np.minimum(stops - starts, counts * size) + counts).sum(), "u1")
    ends = np.empty(len(starts), np.int64)
    _sample(text, starts, stops, counts, size, room, ends)
    samples, found, start, number = room.tobytes(), [], 0, NUMBERS.get
    for end in ends.tolist():
        _, read, (a, b, c) = pycld2.detect(samples[start:end], isPlainText=True, bestEffort=guess)
        found += number(a[1], 0), number(b[1], 0), number(c[1], 0), a[2], b[2], c[2], read
        start = end
    return np.array(found, np.int64).reshape(-1, 7)


@kernel
def _sample(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    counts: np.ndarray,
    size: int,
    room: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Of whole characters, and with a space for each that CLD2 would refuse the text for."""
    end = 0
    for number in range(len(starts)):
        length, count = stops[number] - starts[number], counts[number]
        stretches, each = (count, size) if length > count * size else (1, length)
        for stretch in range(stretches):
            place = starts[number] + (length * (2 * stretch + 1) // stretches - each) // 2
            stop = place + each
            while place < stop:
                byte = text[place]
                width = 1 + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0)
                if place + width > stop:
                    break
                is_refused = byte < 0x20 or 0x7F <= byte < 0xC0
                if width > 1:  # controls, and code points that are no characters
                    before, last = text[place + width - 2], text[place + width - 1]
                    is_refused = (before == 0xC2 and last < 0xA0) or (
                        byte >= 0xEF and before == 0xBF and last >= 0xBE
                    )
                    is_refused |= byte == 0xEF and before == 0xB7 and 0x90 <= last < 0xB0
                for offset in range(width):
                    room[end + offset] = 0x20 if is_refused else text[place + offset]
                place, end = place + width, end + width
            room[end] = 0x20
            end += 1
        ends[number] = end
