"""A text's repeated passages: whole lines and sentences, all of whose windows stand earlier."""

from typing import Any, Self

import numpy as np

from ....storage.ragged import Ragged
from ...compute.bundles import Bundle
from ...compute.compiled import kernel
from ...compute.helpers import helper
from ...compute.mapped_rows import Spread, row_of
from ...compute.slicing import frozen
from ...text import sieve
from ...text.signs import read_signs
from ...text.words import eight_letters
from .ends import MAY_STOP_TOO, before_spaces, first_byte, last_byte, mark_ends
from .firsts import Firsts
from .guards import CODE, JOINED
from .windows import Room, blank, hash_windows, located, place_of, read_text

# What became of a repeat. A document that loses nothing has a row for one that it keeps.
CUT, EMPTIED, NO_ENDS, IN_CODE, IN_JOINED, NEAR_COPY = range(6)
_FIELDS = "document", "fate", "start", "stop", "words", "holder", "held_start", "held_stop"
REPEAT = np.dtype([(name, np.int32) for name in _FIELDS])  # places are in bytes

_FIRST_LOOK = 4096  # bytes of a holder
# A near-copy would be left with so many scraps: sentences that begin or end with repeated words.
_SCRAPS, _SCRAP_WORDS, _OVERHANG = 3, 8, 3


class Corpus(Bundle):
    texts: Spread
    firsts: Firsts
    barred: np.ndarray  # marks the documents that count as no holders. It may end early
    size: int  # of a window


class _Work(Bundle):
    own: Room
    held: Room
    looked_up: np.ndarray
    earlier: np.ndarray  # for each window, the first place of its words, or 0
    ends: np.ndarray
    found: Any  # an array of `REPEAT`
    filled: np.ndarray  # its one value counts the rows of `found`

    @classmethod
    def of(cls, texts: Ragged, longest: int) -> Self:
        own = Room.of(int(texts.lengths.max()))
        most, found = len(own.runs), blank(REPEAT, len(texts.values) + len(texts))
        arrays = blank(np.int64, 2, most), blank(np.int64, most), blank(np.uint8, most)
        return cls(own, Room.of(longest), *arrays, found, np.zeros(1, np.int64))


def repeats_in(
    texts: Ragged, documents: np.ndarray, guards: np.ndarray, corpus: Corpus, longest: int
) -> np.ndarray:
    work = _Work.of(texts, longest)
    _repeats(frozen(texts.values), frozen(texts.offsets), documents, guards, corpus, work)
    return work.found[: work.filled[0]].copy()


@kernel
def _repeats(
    values: np.ndarray,
    offsets: np.ndarray,
    documents: np.ndarray,
    all_guards: np.ndarray,
    corpus: Corpus,
    work: _Work,
) -> None:
    for row in range(len(documents)):
        start, stop, before = offsets[row], offsets[row + 1], work.filled[0]
        text, guards = values[start:stop], all_guards[start:stop]
        places = work.own.words.places[: read_text(text, work.own)]
        window = _mark_earlier(documents[row], places, corpus, work)
        if window < 0:
            continue
        place, guard = work.earlier[window], _unmark_guarded(guards, places, corpus.size, work)
        fate = _cut_text(text, guards, places, corpus, work) if guard != JOINED else IN_JOINED
        if fate > EMPTIED:
            fate = IN_CODE if fate == NO_ENDS and guard == CODE else fate
            work.filled[0] = before
            end = window + _shared(places, window, len(places), place, corpus, work)
            if end > window:
                _add(work, places[window, 0], places[end - 1, 1], window, end, window, place)
        for number in range(before, work.filled[0]):
            work.found[number].document, work.found[number].fate = documents[row], fate


@helper
def _mark_earlier(document: int, places: np.ndarray, corpus: Corpus, work: _Work) -> Any:
    """Returns the first window that is a repeat, or -1."""
    firsts, own, size, first = corpus.firsts, work.own, corpus.size, -1
    for window in range(len(places)):
        work.earlier[window] = 0
    hashes = own.runs[: hash_windows(own, len(places), size, firsts.shared)]
    for n in range(sieve.find_all(firsts.bits, firsts.keys, hashes, work.looked_up)):
        window, place = own.starts[work.looked_up[0, n]], firsts.places[work.looked_up[1, n]]
        # One that it overlaps would be cut with it.
        latest = place_of(document, places[window - size, 0] if window >= size else 0)
        holder = located(place)[0]
        is_barred = holder < min(document, len(corpus.barred)) and corpus.barred[holder]
        if place < latest + (window >= size) and not is_barred:
            work.earlier[window], first = place, window if first < 0 else first
    return first


@helper
def _unmark_guarded(guards: np.ndarray, places: np.ndarray, size: int, work: _Work) -> int:
    """Returns what guards the repeats that may not be cut, or 0."""
    byte = guard = 0
    for window in range(len(places) - size + 1):
        if work.earlier[window]:
            byte, stop = max(byte, places[window, 0]), places[window + size - 1, 1]
            while byte < stop and guards[byte] < CODE:
                byte += 1
            if byte < stop:
                work.earlier[window], guard = 0, np.int64(guards[byte])
    return guard  # pyright: ignore


@helper
def _cut_text(
    text: np.ndarray, guards: np.ndarray, places: np.ndarray, corpus: Corpus, work: _Work
) -> int:
    """Adds its cuts, and returns their fate."""
    count, size, ends, has_ends = len(places), corpus.size, work.ends, False
    window = done = left = overhang = scraps = scrap_words = 0
    while window <= count - size:
        first = window
        while work.earlier[window]:
            window += 1
        start, end, window = first, window + size - 1, window + 1
        if end - first < size:
            continue
        if not has_ends:
            mark_ends(text, guards, places, ends)
            has_ends = True
        stop = _last_end(ends, start, end)
        while stop - start >= size and not _may_start(text, places, start, corpus, work):
            start += 1
        if stop - start < size or stop <= done:
            continue
        begin, before = max(start, done), work.filled[0]
        stop = _confirm(text, places, begin, stop, corpus, work)
        if stop - start < size or stop == begin:
            work.filled[0] = before
            continue
        is_edited = done > 0 and max(overhang, begin - first) >= _OVERHANG
        if is_edited and _SCRAP_WORDS <= begin - done < 2 * size:
            scraps, scrap_words = scraps + 1, scrap_words + begin - done
        done, left, overhang = stop, left + begin - done, end - stop
    left += count - done
    if scraps >= _SCRAPS and 2 * scrap_words > left:
        return NEAR_COPY
    return NO_ENDS if not done else CUT if left else EMPTIED


@helper
def _last_end(ends: np.ndarray, start: int, stop: int) -> int:
    while stop > start and ends[stop] != MAY_STOP_TOO:
        stop -= 1
    return stop


@helper
def _may_start(text: np.ndarray, places: np.ndarray, word: int, corpus: Corpus, work: _Work) -> Any:
    if not work.ends[word]:
        return False
    start, (holder, byte) = first_byte(text, places, word), located(work.earlier[word])
    stop = places[word, 0]
    return _has_signs(text, start, stop, row_of(corpus.texts, holder), byte - stop, work)


@helper
def _has_signs(
    text: np.ndarray, start: int, stop: int, theirs: np.ndarray, shift: int, work: _Work
) -> bool:
    """Whether the holder has those at a passage's edge too, which are in none of its windows."""
    place = _same_until(text, start, stop, theirs, shift)
    while place < stop and text[place] & 0xC0 == 0x80:
        place -= 1
    return read_signs(text, place, stop, work.own.fold)[0] == 0


@helper
def _same_until(text: np.ndarray, start: int, stop: int, theirs: np.ndarray, shift: int) -> int:
    while (
        start < stop and 0 <= start + shift < len(theirs) and text[start] == theirs[start + shift]
    ):
        start += 1
    return start


@helper
def _confirm(
    text: np.ndarray, places: np.ndarray, start: int, stop: int, corpus: Corpus, work: _Work
) -> int:
    """Adds a row for what each holder has of these words, and returns how far they reach."""
    size, same, first_row = corpus.size, start, work.filled[0]
    while same < stop:
        window = min(max(start, same + 1 - size), stop - size)
        place = work.earlier[window]
        shared = _shared(places, window, stop, place, corpus, work)
        if shared < size:
            break  # only the hashes were equal
        same, (holder, byte) = window + shared, located(place)
        end, theirs = _last_end(work.ends, max(start, window), same), row_of(corpus.texts, holder)
        if end == stop:
            edge = places[end - 1, 1]
            shift = byte + work.held.words.places[shared - 1, 1] - edge
            if not _has_signs(text, edge, last_byte(text, places, end), theirs, shift, work):
                end = _last_end(work.ends, max(start, window), end - 1)
        if end > max(start, window):
            first, last = first_byte(text, places, start), last_byte(text, places, end)
            _add(work, first, last, start, end, window, place)
            if work.filled[0] > first_row + 1:
                _adjoin(text, places[start, 0], theirs, end == stop and end - start < size, work)
            start = end
    return start


@helper
def _adjoin(text: np.ndarray, word: int, theirs: np.ndarray, is_short: bool, work: _Work) -> None:
    """The last two rows. A short end takes in the row before, if its holder has that too."""
    before, row = work.found[work.filled[0] - 2], work.found[work.filled[0] - 1]
    before.stop, shift = before_spaces(text, row.start), row.held_start - word
    if is_short and _same_until(text, before.start, word, theirs, shift) == word:
        before.stop, before.words, before.holder = row.stop, before.words + row.words, row.holder
        before.held_start, before.held_stop = before.start + shift, row.held_stop
        work.filled[0] -= 1


@helper
def _shared(
    places: np.ndarray, first: int, stop: int, place: int, corpus: Corpus, work: _Work
) -> int:
    """How many words from `first` to `stop` stand at that place. It reads them into `held`."""
    holder, byte = located(place)
    theirs = row_of(corpus.texts, holder)[byte:]
    end = min(places[stop - 1, 1] - places[first, 0], _FIRST_LOOK) + 64
    same, goes_on = 0, True
    while goes_on:
        while end < len(theirs) and theirs[end] & 0xC0 == 0x80:
            end += 1
        whole, same = read_text(theirs[:end], work.held) - (end < len(theirs)), 0
        while same < min(whole, stop - first) and _is_same(work.own, first + same, work.held, same):
            same += 1
        goes_on, end = same == whole < stop - first and end < len(theirs), 3 * end
    return same


@helper
def _is_same(own: Room, word: int, held: Room, other: int) -> bool:
    """Letter for letter, and with the same signs before them unless they are the first."""
    place, stop = own.words.edges[word], own.words.edges[word + 1]
    theirs, end = held.words.edges[other], held.words.edges[other + 1]
    is_same = stop - place == end - theirs and (not other or own.signs[word] == held.signs[other])
    while is_same and place < stop:
        mine = eight_letters(own.words.letters, place, stop)
        is_same = mine == eight_letters(held.words.letters, theirs, end)
        place, theirs = place + np.uint64(8), theirs + np.uint64(8)
    return is_same


@helper
def _add(work: _Work, start: int, stop: int, first: int, end: int, window: int, place: int) -> None:
    """A row for the words from `first` to `end`. Those from `window` on stand at `place`."""
    row, held, (holder, byte) = work.found[work.filled[0]], work.held.words.places, located(place)
    row.start, row.stop, row.words, row.holder = start, stop, end - first, holder
    row.held_start = byte + held[max(first - window, 0), 0]
    row.held_stop = byte + held[end - 1 - window, 1]
    work.filled[0] += 1
