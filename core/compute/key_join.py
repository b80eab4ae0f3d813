"""Finding 128-bit keys among others, in bounded memory.

Where a hash table of them all would not fit, each of several passes takes a share of the keys.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ...storage.arrays import Rows, array_writer, id_type, spans
from ...storage.folder.pieces import scratch_path
from ...storage.mapping import map_array
from .compiled import kernel

_BLOCK_KEYS = 1 << 16
_SLOTS_PER_KEY = 1.5
_BYTES_PER_KEY = 24 * _SLOTS_PER_KEY + 16
_AHEAD = 32

# Each block's keys in one share, as two words each, and their places.
Blocks = Iterator[tuple[np.ndarray, np.ndarray]]


def first_places(
    root: Path, stored: Rows, wanted: Rows, memory: int, learn: bool = False
) -> Iterator[np.ndarray]:
    """In blocks, where each wanted key is first stored, or -1.

    With `learn`, a key that is not stored gets -1 the first time, and later a place past the end.
    """
    keys = len(stored) + learn * len(wanted)

    def solve(share: int, shares: int) -> Iterator[np.ndarray]:
        table = _table(keys // shares)
        for words, places in _blocks(stored, share, shares):
            _look_up(table, words, places, True, np.empty_like(places))
        for words, places in _blocks(wanted, share, shares):
            _look_up(table, words, places + len(stored), learn, places)
            yield places

    return _in_shares(root, wanted, keys, memory, solve)


def paired_places(root: Path, old: Rows, new: Rows, memory: int) -> Iterator[np.ndarray]:
    """In blocks, the place of an equal old key for each new one, or -1. Repeats pair in order."""

    def solve(share: int, shares: int) -> Iterator[np.ndarray]:
        table, count = _table(len(old) // shares), 0
        chain = np.empty((len(old), 2), np.int64)  # takes memory only as it fills
        for words, places in _blocks(old, share, shares, backwards=True):
            _push(table, words, places, chain, count)
            count += len(places)
        for words, places in _blocks(new, share, shares):
            _pop(table, words, chain, places)
            yield places

    return _in_shares(root, new, len(old), memory, solve)


def _in_shares(
    root: Path, wanted: Rows, keys: int, memory: int, solve: Callable[..., Iterator[np.ndarray]]
) -> Iterator[np.ndarray]:
    if (shares := int(keys * _BYTES_PER_KEY // memory) + 1) == 1:
        yield from solve(0, 1)
        return
    answers = []
    for share in range(shares):
        with array_writer(path := scratch_path(root, ".npy"), id_type(keys), None) as append:
            for places in solve(share, shares):
                append(places)
        answers.append(map_array(path))
    for block in spans(len(wanted), _BLOCK_KEYS):
        owners = _shares_of(_words(wanted[block]), shares)
        found = np.empty(len(owners), np.int64)
        taken = [
            np.split(a, [n])
            for a, n in zip(answers, np.bincount(owners, None, shares), strict=True)
        ]
        found[np.argsort(owners, kind="stable")] = np.concatenate([own for own, _ in taken])
        answers = [rest for _, rest in taken]
        yield found


def _blocks(keys: Rows, share: int, shares: int, backwards: bool = False) -> Blocks:
    blocks = list(spans(len(keys), _BLOCK_KEYS))
    for block in reversed(blocks) if backwards else blocks:
        words, places = _words(keys[block]), np.arange(block.start, block.stop)
        if shares > 1:
            own = _shares_of(words, shares) == share
            words, places = words[own], places[own]
        yield words, places


def _words(keys: np.ndarray) -> np.ndarray:
    return np.array(keys).view(np.int64).reshape(-1, 2)


def _shares_of(words: np.ndarray, shares: int) -> np.ndarray:
    """By the high bits, as the low ones choose a slot."""
    return (((words[:, 0] + 3 * words[:, 1]) >> 40) % shares).astype(np.uint16)


def _table(keys: int) -> np.ndarray:
    """A slot is a key's two words and its value plus one, or zero."""
    return np.zeros((int(keys * _SLOTS_PER_KEY) + 1024, 3), np.int64)


@kernel
def _home(table: np.ndarray, words: np.ndarray, row: int) -> int:
    return ((words[row, 0] + 3 * words[row, 1]) & (1 << 40) - 1) % len(table)


@kernel
def _slot(table: np.ndarray, words: np.ndarray, row: int) -> int:
    """The key's own, or the empty one that it would take."""
    slot = _home(table, words, row)
    while table[slot, 2] and (table[slot, 0] != words[row, 0] or table[slot, 1] != words[row, 1]):
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot


@kernel
def _touch(table: np.ndarray, words: np.ndarray, start: int) -> int:
    """Loads with no branch between them wait for memory together."""
    total = 0
    for row in range(max(start, 0), min(start + _AHEAD, len(words))):
        total += table[_home(table, words, row), 2]
    return total


@kernel
def _look_up(
    table: np.ndarray, words: np.ndarray, places: np.ndarray, add: bool, found: np.ndarray
) -> int:
    touched = 0
    for row in range(len(words)):
        touched += _touch(table, words, row) if row % _AHEAD == 0 else 0
        slot = _slot(table, words, row)
        found[row] = table[slot, 2] - 1
        if add and not table[slot, 2]:
            table[slot, 0], table[slot, 1] = words[row, 0], words[row, 1]
            table[slot, 2] = places[row] + 1
    return touched


@kernel
def _push(
    table: np.ndarray, words: np.ndarray, places: np.ndarray, chain: np.ndarray, count: int
) -> int:
    """The last first. A link of the chain is a place and its key's earlier value, or -1."""
    touched = 0
    for number in range(len(words)):
        row, link = len(words) - 1 - number, count + number
        touched += _touch(table, words, row + 1 - _AHEAD) if number % _AHEAD == 0 else 0
        slot = _slot(table, words, row)
        chain[link, 0], chain[link, 1] = places[row], table[slot, 2] or -1
        table[slot, 0], table[slot, 1], table[slot, 2] = words[row, 0], words[row, 1], link + 1
    return touched


@kernel
def _pop(table: np.ndarray, words: np.ndarray, chain: np.ndarray, found: np.ndarray) -> int:
    touched = 0
    for row in range(len(words)):
        touched += _touch(table, words, row) if row % _AHEAD == 0 else 0
        slot = _slot(table, words, row)
        link, found[row] = table[slot, 2] - 1, -1
        if link >= 0:
            found[row], table[slot, 2] = chain[link, 0], chain[link, 1]
    return touched
