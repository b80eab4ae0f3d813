"""Where a text can be cut so that a tokenizer gives the parts the tokens that it gives the whole.

A cut is decided by the kinds of three bytes: the one before it and the two after. Where they
leave any doubt there is no cut, which costs only speed.
"""

import string
from itertools import product
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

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
