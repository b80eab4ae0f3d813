"""The numbers of a text, whether they are written in digits or in English words."""

import re
import unicodedata

_SMALL = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
NUMBER_WORDS: dict[str, int] = {word: value for value, word in enumerate(_SMALL)} | _SCALES
NUMBER_WORDS |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
NUMBER_WORDS |= {"half": 2, "twice": 2, "double": 2, "pair": 2, "couple": 2, "dozen": 12}
NUMBER_WORDS |= {"third": 3, "thrice": 3, "triple": 3, "quarter": 4, "fourth": 4, "fifth": 5}
_NUMBER = re.compile(
    r"(\d{1,15}(?:,\d{3})*(?:\.\d+)?|(?<![\w.])\.\d+)"
    rf"|\b(?:({'|'.join(_TENS)})[- ])?({'|'.join(NUMBER_WORDS)})[sd]?\b"
)


def numbers_in(text: str) -> set[float]:
    """But for 0 and 1, which come and go with the wording."""
    found = set()
    for digits, tens, word in _NUMBER.findall(unicodedata.normalize("NFKC", text).lower()):
        found.add(
            float(digits.replace(",", ""))
            if digits
            else NUMBER_WORDS.get(tens, 0) + NUMBER_WORDS[word]
        )
    return found - {0, 1}
