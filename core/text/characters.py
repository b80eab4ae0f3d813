"""What each character is to a comparison: part of a word, a sign that counts, or neither."""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..compute.compiled import inlined

OTHER, LETTER, ACCENT, WHOLE_WORD = range(4)
SPACE, LINE_END = 1, 2  # among the signs, which are otherwise code points
_CODE_POINTS = 0x32400  # no letter comes later
# Thai and Lao, Burmese, Khmer, kana, and Han.
_UNSPACED = (0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
_UNSPACED += ((0x20000, _CODE_POINTS),)
_EMOJI = (0x2600, 0x27C0), (0x1F300, 0x1FB00)
_OPERATORS = "-*/%^&#!.:'()[]{}\u0338"  # no symbols to Unicode. The last makes ≠ of =
_RAISED = {ord(one): f"^{one}" for one in "⁰¹²³⁴⁵⁶⁷⁸⁹"}  # or 10² would be 102
_MINUS_SIGNS = "\u2212\u2013"


class Folding(NamedTuple):
    """Code point n becomes `codes[offsets[n] : offsets[n + 1]]`, in one case and Unicode form."""

    offsets: np.ndarray
    codes: np.ndarray
    kinds: np.ndarray
    signs: np.ndarray  # 0 for what counts for nothing between words


@cache
def folding() -> Folding:
    characters = "\0".join([" ", *map(chr, range(1, _CODE_POINTS)), ""])
    folded = unicodedata.normalize("NFKD", characters.translate(_RAISED)).casefold()
    codes = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), np.uint32)
    ends = np.flatnonzero(codes == 0)
    classes = np.frombuffer("".join(map(unicodedata.category, folded)).encode(), "S2")[codes != 0]
    codes, offsets = codes[codes != 0], np.r_[0, ends - np.arange(len(ends))].astype(np.int32)
    return Folding(offsets, codes, _kinds(codes, classes), _signs(codes, classes))


def _within(codes: np.ndarray, ranges: tuple[tuple[int, int], ...]) -> np.ndarray:
    return np.any([(codes >= start) & (codes < stop) for start, stop in ranges], axis=0)


def _among(codes: np.ndarray, characters: str) -> np.ndarray:
    return np.isin(codes, list(map(ord, characters)))


def _kinds(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    major = classes.astype("S1")
    is_letter = (major == b"L") | (major == b"N")
    cases = [is_letter & _within(codes, _UNSPACED), is_letter, major == b"M"]
    return np.select(cases, [WHOLE_WORD, LETTER, ACCENT], OTHER).astype(np.uint8)


def _signs(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    is_symbol = (classes == b"Sm") | (classes == b"Sc") | _within(codes, _EMOJI)
    cases = [_among(codes, some) for some in (" \t\f", "\n\r", _MINUS_SIGNS, _OPERATORS)]
    signs = [SPACE, LINE_END, ord("-"), *[codes.astype(int)] * 2]
    return np.select([*cases, is_symbol], signs, 0).astype(np.uint32)


@inlined
def character(text: np.ndarray, place: int) -> tuple[Any, int]:
    """Its code point, and the next place. From valid UTF-8."""
    code, more = np.int64(text[place]), 0
    if code >= 0xC0:
        more = 1 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x3F >> more
        for n in range(more):
            code = code << 6 | np.int64(text[place + 1 + n]) & 0x3F
    return code if code < _CODE_POINTS else 0, place + 1 + more  # pyright: ignore


@inlined
def is_digit(byte: Any) -> bool:
    return 0x30 <= byte <= 0x39
