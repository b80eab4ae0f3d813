"""A tokenizer that meets each word once. Every id comes from the tokenizer itself.

A text is cut into words only where that changes no token. A cut is decided by the kinds of three
bytes: the one before it and the two after. Any doubt means no cut, which costs only speed.
"""

import re
import string
import threading
from itertools import product
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from ....storage.arrays import spans
from ....storage.ragged import Ragged
from .slicing import frozen, take
from .word_table import WordTable, add_words, gather_ids, look_up, split_words

_ENTRIES = 1 << 20
_WORDS_AT_ONCE = 1 << 13  # the library takes about a kilobyte for each
# OTHER holds control characters, bytes inside a character, and first bytes of Unicode's spaces.
OTHER, SPACE, LETTER, DIGIT, MARK, APOSTROPHE, CHINESE, VISIBLE = range(8)
_BYTES_OF_KIND = {
    VISIBLE: bytes([*range(0xC3, 0xE1), *range(0xE4, 0xF5)]),
    CHINESE: bytes(range(0xE5, 0xEA)),  # U+5000 to U+9FFF
    SPACE: b" \t\n\r",
    LETTER: string.ascii_letters.encode(),
    DIGIT: string.digits.encode(),
    MARK: string.punctuation.encode(),
    APOSTROPHE: b"'",
}
_MARKS = {MARK, APOSTROPHE}
_PRINTABLE = {LETTER, DIGIT, *_MARKS}

KINDS = np.zeros(256, np.uint8)
for _kind, _members in _BYTES_OF_KIND.items():
    KINDS[list(_members)] = _kind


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

    def _ids_of(self, words: list[str]) -> Ragged:
        """The library encodes given words one by one, at half the cost of as many texts."""
        [found] = self._tokenizer.encode_batch(
            [words], is_pretokenized=True, add_special_tokens=False
        )
        lengths = np.bincount(np.array(found.word_ids, np.int64), minlength=len(words))
        return Ragged.of_lengths(np.array(found.ids, np.int32), lengths)

    def _learn(self, words: list[str]) -> Ragged:
        if not words:
            return Ragged.of_ids([])
        parts = spans(len(words), _WORDS_AT_ONCE)
        ids = Ragged.joined([self._ids_of(words[part]) for part in parts])
        packed = Ragged.of_strings(words)
        with self._adding:
            table, known = self._current
            known = add_words(table, known, packed.values, packed.offsets, ids.values, ids.offsets)
            self._current = (table, known) if known >= 0 else (WordTable.empty(_ENTRIES), 0)
        return ids


def safe_cuts(tokenizer: Tokenizer) -> np.ndarray | None:
    """A flag for each three kinds, or None if this tokenizer's tokens may cross any place."""
    normalizer: Any = tokenizer.normalizer
    splitter: Any = tokenizer.pre_tokenizer
    added = tokenizer.get_added_tokens_decoder().values()
    if getattr(tokenizer.model, "dropout", None):
        return None
    if normalizer is not None and any(token.normalized for token in added):
        return None  # such a token cannot be found in the raw bytes
    triples = list(product(range(8), range(8), range(8)))
    if isinstance(splitter, pre_tokenizers.ByteLevel) and normalizer is None:
        if splitter.use_regex and not splitter.add_prefix_space:
            return np.array([_gpt2_cuts(*kinds) for kinds in triples])
    elif isinstance(splitter, pre_tokenizers.BertPreTokenizer):
        is_bert: Any = isinstance(normalizer, normalizers.BertNormalizer)
        if is_bert or normalizer is None:
            chinese = is_bert and normalizer.handle_chinese_chars
            return np.array([_bert_cuts(*kinds, chinese=chinese) for kinds in triples])
    return None


def _gpt2_cuts(before: int, after: int, then: int) -> bool:
    """Its pattern takes runs of letters, digits, marks or spaces, and endings such as 's.

    The last space before a word never belongs to the spaces before it.
    """
    if after == SPACE:
        return before in _PRINTABLE or then not in (SPACE, OTHER)
    if {before, after} <= _MARKS or (before, after) == (APOSTROPHE, LETTER):
        return False
    return before != after and {before, after} <= _PRINTABLE


def _bert_cuts(before: int, after: int, then: int, chinese: bool) -> bool:
    """Spaces end a word, and each mark is a word of its own, as a Chinese character may be."""
    if after == SPACE:
        return before != SPACE or then != SPACE
    return (
        before in _MARKS or (before != SPACE and after in _MARKS) or (chinese and after == CHINESE)
    )
