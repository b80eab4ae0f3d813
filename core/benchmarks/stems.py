"""Passages that hold much of a question's rarer words, in any order: candidates for rewordings."""

from typing import Any, NamedTuple

import numpy as np

from ..compute.compiled import compiled, inlined, kernel
from ..text import sieve
from .letters import Letters

NUMBER = -1.0  # as a stem's weight
_BLOCK = 64  # words. A first count is of two blocks in a row
_CYCLE = 1 << 24  # of the blocks' numbers, which a float32 holds exactly
_MARGIN = 32
_NEAR = 16  # words round a passage, where its numbers may stand
_COST_OF_A_WORD = 0.12  # by which a passage is longer, in the units of the weights


class StemIndex(NamedTuple):
    bits: np.ndarray
    keys: np.ndarray  # ascending
    numbers: np.ndarray  # of each key's stem. `three` has that of `3`
    # For each stem, the items among whose rarest it is, and its weight there.
    probe_edges: np.ndarray
    probes: np.ndarray
    probe_weights: np.ndarray
    needed: np.ndarray  # weight of probes, for each item
    # For each item, its stems and their weights.
    edges: np.ndarray
    stems: np.ndarray
    weights: np.ndarray


class _Room(NamedTuple):
    stems: np.ndarray  # of each word, or -1
    seen: np.ndarray  # for each stem, the last block that held it
    # For each item: the last block with a probe, their weight in it, and in it and the one before.
    tallies: np.ndarray
    touched: np.ndarray
    weights: np.ndarray  # of each stem, for the item in hand
    marks: np.ndarray  # for each stem the last passage that held it, and then the last of all
    hits: np.ndarray


class _Tally(NamedTuple):
    weight: Any
    words: Any
    numbers: Any


@inlined
def _is_likely(held: _Tally, whole: _Tally) -> bool:
    """By its words and numbers, by its words alone, or as the same words with other names."""
    share = held.weight / whole.weight
    if held.numbers == whole.numbers > 1 and held.weight >= 7 and share >= 0.22:
        return True
    if 2 * held.numbers >= whole.numbers and held.numbers:
        least_weight, least_share = (10, 0.3) if held.numbers > 1 else (18, 0.4)
        if held.weight >= least_weight and share >= least_share:
            return True
    is_dense = 3 * held.words >= 2 * whole.words and held.words >= 9
    return (share >= 0.5 and held.weight >= 35) or (is_dense and share >= 0.3)


@compiled
def find_passages(text: Letters, index: StemIndex) -> list[Any]:
    """Rows of a text, an item, a first word and an end."""
    stems, items = len(index.keys), len(index.needed)
    room = _Room(
        np.empty(len(text.stems), np.int32),
        np.full(stems, -2, np.int64),
        np.full((items, 4), -1, np.float32),
        np.empty(items + 1, np.int32),
        np.zeros(stems, np.float32),
        np.zeros(stems + 1, np.int64),
        np.empty(2 * (_BLOCK + _MARGIN), np.int64),
    )
    for word, stem in enumerate(text.stems):
        place = sieve.find(index.bits, index.keys, sieve.spread(stem))
        room.stems[word] = index.numbers[place] if place >= 0 else -1
    found: list[Any] = [(0, 0, 0, 0)][:0]  # from which Numba learns its type
    block = np.int64(0)
    for row in range(len(text.firsts) - 1):
        first, end = text.firsts[row], text.firsts[row + 1]
        for start in range(first, end, _BLOCK):
            block += 1 + (start == first)
            stop = min(start + _BLOCK, end)
            for item in room.touched[: _probe(index, room, start, stop, block)]:
                begin, after = max(start - _BLOCK - _MARGIN, first), min(stop + _MARGIN, end)
                begin, after = _passage(index, room, np.int64(item), block, begin, after)
                if after > begin:
                    found.append((row, np.int64(item), begin, after))
    return found


@kernel
def _probe(index: StemIndex, room: _Room, start: int, stop: int, block: int) -> int:
    """Lists the items with enough probes in this block and the last, and returns their count."""
    tallies, touched, count, likely, now = (
        room.tallies,
        room.touched,
        0,
        0,
        np.float32(block % _CYCLE),
    )
    before = np.float32((block - 1) % _CYCLE)
    for stem in room.stems[start:stop]:
        if stem < 0 or room.seen[stem] == block:
            continue
        is_fresh, room.seen[stem] = np.float32(room.seen[stem] != block - 1), block
        for place in range(
            np.uint64(index.probe_edges[stem]), np.uint64(index.probe_edges[stem + 1])
        ):
            item, weight = np.uint32(index.probes[place]), index.probe_weights[place]
            last, own, both = tallies[item, 0], tallies[item, 1], tallies[item, 2]
            goes_on, follows = np.float32(last == now), np.float32(last == before)
            tallies[item, 0], tallies[item, 1] = now, own * goes_on + weight
            tallies[item, 2] = both * goes_on + own * follows + weight * is_fresh
            touched[np.uint64(count)], count = item, count + (last != now)
    for item in touched[:count]:
        is_enough = tallies[np.uint32(item), 2] >= index.needed[np.uint32(item)]
        touched[np.uint64(likely)], likely = item, likely + is_enough
    return likely


@kernel
def _passage(index: StemIndex, room: _Room, item: int, block: int, start: int, stop: int) -> Any:
    """Its first word and its end, which are equal if it has too little."""
    own = slice(index.edges[item], index.edges[item + 1])
    stems, weights = index.stems[own], index.weights[own]
    weight = seen_weight = 0.0
    words = numbers = seen_words = seen_numbers = 0
    for n in range(len(stems)):
        is_seen, is_word = room.seen[np.uint32(stems[n])] >= block - 1, weights[n] != NUMBER
        weight, words, numbers = (
            weight + weights[n] * is_word,
            words + is_word,
            numbers + (not is_word),
        )
        seen_weight, seen_words = (
            seen_weight + weights[n] * is_word * is_seen,
            seen_words + is_word * is_seen,
        )
        seen_numbers += is_seen and not is_word
    whole = _Tally(weight, words, numbers)
    if not _is_likely(_Tally(seen_weight, seen_words, seen_numbers), whole):
        return start, start
    for n in range(len(stems)):
        room.weights[stems[n]] = weights[n]
    first, end = _densest(room, start, stop)
    held = _tally(room, first, end)
    near = _tally(room, max(first - _NEAR, start), min(end + _NEAR, stop))
    for stem in stems:
        room.weights[stem] = 0
    return (
        (first, end)
        if _is_likely(_Tally(held.weight, held.words, near.numbers), whole)
        else (start, start)
    )


@kernel
def _densest(room: _Room, start: int, stop: int) -> Any:
    """The passage with the most weight for its length."""
    weights, stems, count = room.weights, room.stems, 0
    for word in range(start, stop):
        if stems[word] >= 0 and weights[stems[word]] > 0:
            room.hits[count], count = word, count + 1
    best, first, end = 0.0, start, start
    for begin in range(count):
        room.marks[-1] += 1
        held, mark = 0.0, room.marks[-1]
        for word in room.hits[begin:count]:
            held += weights[stems[word]] * (room.marks[stems[word]] != mark)
            room.marks[stems[word]] = mark
            score = held - _COST_OF_A_WORD * (word - room.hits[begin])
            if score > best:
                best, first, end = score, room.hits[begin], word + 1
        if held <= best:
            break
    return first, end


@kernel
def _tally(room: _Room, start: int, stop: int) -> _Tally:
    room.marks[-1] += 1
    weight, words, numbers = 0.0, 0, 0
    for stem in room.stems[start:stop]:
        if stem >= 0 and room.weights[stem] and room.marks[stem] != room.marks[-1]:
            room.marks[stem], is_word = room.marks[-1], room.weights[stem] != NUMBER
            weight += room.weights[stem] * is_word
            words, numbers = words + is_word, numbers + (not is_word)
    return _Tally(weight, words, numbers)
