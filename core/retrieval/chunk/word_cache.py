"""A tokenizer that meets each word once. Every id comes from the tokenizer itself."""

import re
import threading
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from ....storage.arrays import spans
from ....storage.ragged import Ragged
from .slicing import frozen, take
from .word_edges import KINDS, safe_cuts
from .word_table import WordTable, add_words, gather_ids, look_up, split_words

_ENTRIES = 1 << 20
_WORDS_AT_ONCE = 1 << 13  # the library takes about a kilobyte for each


def library_ids(tokenizer: Tokenizer, texts: list[str], special_tokens: bool = False) -> Ragged:
    encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=special_tokens)
    return Ragged.of_ids([encoding.ids for encoding in encodings])


class WordCache:
    """For any number of threads. When its table is full, it starts a new one."""

    def __init__(self, tokenizer: Tokenizer, cuts: np.ndarray) -> None:
        self._tokenizer = tokenizer
        self._cuts = cuts
        added = [token.content.encode() for token in tokenizer.get_added_tokens_decoder().values()]
        self._added = re.compile(b"|".join(map(re.escape, added))) if added else None
        self._current = WordTable.empty(_ENTRIES), 0
        self._adding = threading.Lock()

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self | None:
        """None where words cannot be told apart safely. It must neither truncate nor pad."""
        cuts = safe_cuts(tokenizer)
        return None if cuts is None else cls(tokenizer, cuts)

    def encode(self, texts: Ragged) -> Ragged:
        """Adds no special tokens."""
        (table, known), (words, firsts) = self._current, self._words(texts)
        entries = np.empty(len(words), np.int32)
        count = look_up(table, known, words.values, words.offsets, entries)
        missed, numbers = np.flatnonzero(entries < 0), {}
        unknown = take(words, missed).byte_strings()
        entries[missed] = [~numbers.setdefault(word, len(numbers)) for word in unknown]
        fresh = self._learn(list(map(bytes.decode, numbers)))
        count += fresh.lengths[~entries[missed]].sum()
        ids = Ragged(np.empty(count, np.int32), np.zeros_like(firsts))
        gather_ids(table, entries, firsts, fresh.values, fresh.offsets, ids.values, ids.offsets)
        return ids

    def _words(self, texts: Ragged) -> tuple[Ragged, np.ndarray]:
        """All words, and each text's first."""
        data, whole = frozen(texts.values), self._hold_added_tokens(texts)
        edges, firsts = np.empty(len(data) + 1, np.int64), np.empty(len(texts) + 1, np.int64)
        split_words(data, frozen(texts.offsets), whole, KINDS, self._cuts, edges, firsts)
        return Ragged(data, edges[: firsts[-1] + 1]), firsts

    def _hold_added_tokens(self, texts: Ragged) -> np.ndarray:
        """Such a token may span a cut, or swallow the spaces around it."""
        marks = np.zeros(len(texts), bool)
        for match in self._added.finditer(texts.values.data) if self._added else ():
            first, last = np.searchsorted(texts.offsets, [match.start(), match.end() - 1], "right")
            marks[first - 1 : last] = True
        return marks

    def _learn(self, words: list[str]) -> Ragged:
        if not words:
            return Ragged.of_ids([])
        parts = spans(len(words), _WORDS_AT_ONCE)
        ids = Ragged.joined([library_ids(self._tokenizer, words[part]) for part in parts])
        packed = Ragged.of_strings(words)
        with self._adding:
            table, known = self._current
            known = add_words(table, known, packed.values, packed.offsets, ids.values, ids.offsets)
            self._current = (table, known) if known >= 0 else (WordTable.empty(_ENTRIES), 0)
        return ids
