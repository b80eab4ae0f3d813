"""Tokenising a long document in parts, since that takes about a hundred bytes a character."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from .tokenizer import Tokenizer

PART_CHARACTERS = 1 << 18
_CONTEXT = 256
_TRIES = 16
_LIKELY_CUTS = re.compile(r"(?<=\w) (?=\w)"), re.compile(r"(?<=\w)\W"), re.compile(r"(?s).")


def parts_of(text: str, tokenizer: Tokenizer) -> Iterator[str]:
    """ChunkLayout only where the tokens on both sides stay what they are in the whole."""
    start = 0
    for near in range(PART_CHARACTERS, len(text) - PART_CHARACTERS // 2, PART_CHARACTERS):
        if cut := _cut_after(text, near, tokenizer):
            yield text[start : cut[0]]
            start = cut[1]
    yield text[start:]


def _cut_after(text: str, near: int, tokenizer: Tokenizer) -> tuple[int, int] | None:
    """Where one part ends and the next starts. Some tokenizers put a space back before each."""
    stop = near + PART_CHARACTERS // 4
    found = (islice(pattern.finditer(text, near, stop), _TRIES) for pattern in _LIKELY_CUTS)
    for place in (match.start() for match in chain.from_iterable(found)):
        before, after = text[place - _CONTEXT : place], text[place : place + _CONTEXT]
        whole, left, *rights = tokenizer.encode([before + after, before, after, after[1:]])
        for skipped, right in enumerate(rights[: 2 if after[0] == " " else 1]):
            if left + right == whole:
                return place, place + skipped
    return None
