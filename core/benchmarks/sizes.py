"""How much a text says, alike in every script."""

import re

# So many characters make a word: Thai, Lao, Burmese and Khmer, and then kana and Han.
_UNSPACED = {
    re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+"): 5.0,
    re.compile(r"[\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323ff]+"): 1.7,
}
_WORD = re.compile(r"[^\W_]+")
# Words that say nothing of a text's subject. In other languages, only their shortness tells.
COMMON_WORDS = frozenset(
    """
    a about after all also an and any are as at be been before being both but by can could did do
    does each every following for from had has have he her hers him his how i if in into is it its
    many me more most much my no not of on one or other our out own same she should so some such
    than that the their them then there these they this those to up us was we were what when where
    which while who whom why will with would you your
    """.split()  # noqa: SIM905
)


def size_in_words(text: str) -> float:
    """A sign that stands alone is a word too."""
    unspaced = 0.0
    for script, characters in () if text.isascii() else _UNSPACED.items():
        unspaced += sum(map(len, script.findall(text))) / characters
        text = script.sub(" ", text)
    if unspaced:
        return unspaced + len(_WORD.findall(text))
    return len(text.split())


def telling_words(text: str) -> float:
    """How many of them a text on another subject would lack."""
    words = (word for word in text.casefold().split() if word.strip("?.,:") not in COMMON_WORDS)
    return size_in_words(" ".join(w for w in words if len(w) > 3 or any(map(str.isdigit, w))))
