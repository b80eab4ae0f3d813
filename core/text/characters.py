"""What each character is to a comparison: part of a word, a sign that counts, or neither."""

import unicodedata
from functools import cache
from typing import Any

import numpy as np

from ..compute.bundles import Bundle
from ..compute.helpers import hot_helper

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


class Folding(Bundle):
    """Code point n becomes `codes[offsets[n] : offsets[n + 1]]`, in one case and Unicode form."""

    offsets: np.ndarray
    codes: np.ndarray
    kinds: np.ndarray
    signs: np.ndarray  # 0 for what counts for nothing between words


@cache
def folding() -> Folding:
    points = np.zeros((_CODE_POINTS, 2), np.uint32)  # each with a 0 after it
    points[:, 0] = np.r_[ord(" "), 1:_CODE_POINTS]
    characters = points.tobytes().decode("utf-32-le", "surrogatepass")
    raised = 2 * (max(_RAISED) + 1)
    characters = characters[:raised].translate(_RAISED) + characters[raised:]
    folded = unicodedata.normalize("NFKD", characters).casefold()
    codes = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), np.uint32)
    ends = np.flatnonzero(codes == 0)
    names = "".join(map(unicodedata.category, folded.replace("\0", "")))
    classes = np.frombuffer(names.encode(), np.uint8).reshape(-1, 2)
    codes, offsets = codes[codes != 0], np.r_[0, ends - np.arange(len(ends))].astype(np.int32)
    return Folding(offsets, codes, _kinds(codes, classes[:, 0]), _signs(codes, classes))


def _within(codes: np.ndarray, ranges: tuple[tuple[int, int], ...]) -> np.ndarray:
    return np.any([(codes >= start) & (codes < stop) for start, stop in ranges], axis=0)


def _among(codes: np.ndarray, characters: str) -> np.ndarray:
    return np.any([codes == ord(one) for one in characters], axis=0)


def _kinds(codes: np.ndarray, major: np.ndarray) -> np.ndarray:
    is_letter = (major == ord("L")) | (major == ord("N"))
    cases = [is_letter & _within(codes, _UNSPACED), is_letter, major == ord("M")]
    return np.select(cases, [WHOLE_WORD, LETTER, ACCENT], OTHER).astype(np.uint8)


def _signs(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    is_symbol = _among(classes[:, 0], "S") & _among(classes[:, 1], "mc") | _within(codes, _EMOJI)
    cases = [_among(codes, some) for some in (" \t\f", "\n\r", _MINUS_SIGNS, _OPERATORS)]
    signs = [SPACE, LINE_END, ord("-"), *[codes.astype(int)] * 2]
    return np.select([*cases, is_symbol], signs, 0).astype(np.uint32)


@hot_helper
def character(text: np.ndarray, place: int) -> tuple[Any, int]:
    """Its code point, and the next place. From valid UTF-8."""
    code, more = np.int64(text[place]), 0
    if code >= 0xC0:
        more = 1 + (code >= 0xE0) + (code >= 0xF0)
        code &= 0x3F >> more
        for n in range(more):
            code = code << 6 | np.int64(text[place + 1 + n]) & 0x3F
    return code if code < _CODE_POINTS else 0, place + 1 + more  # pyright: ignore


@hot_helper
def is_digit(byte: Any) -> bool:
    return (byte >= 0x30) & (byte <= 0x39)
