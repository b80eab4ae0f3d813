"""What the fields of pairs are usually called. Names are compared as `spelled` gives them."""

import re

from .....storage.formats.fields import USUAL_TEXT_FIELDS

QUERY = re.compile(r"(user_|search_)?(query|anchor|question)(_text)?")
_KINDS = r"(_(passage|ctx|context|doc|document|text|answer|sentence)s?)"
# These say that the passage is right, and the next only that it is a passage.
POSITIVE = re.compile(rf"(pos|positives?|chosen){_KINDS}?(_?\d+)?|(relevant|gold|correct){_KINDS}")
PASSAGE = re.compile(r"passages?|passage_text|answer|answer_text")
NUMBERED_POSITIVE = re.compile(rf"(pos|positive){_KINDS}?_?\d+")
# Without a named query, as in `context, response`, these may as well be the query.
_OTHER_TEXTS = "doc(ument)?s?|doc(ument)?_text|contexts?|ctxs|paragraphs?|text|response|output"
BESIDE_A_QUERY = re.compile("|".join([PASSAGE.pattern, _OTHER_TEXTS, *sorted(USUAL_TEXT_FIELDS)]))
ANSWERS = re.compile("answers")  # beside passages, these are a few words each
NEGATIVE = re.compile(r"(hard_)?(neg|negatives?|rejected)(_.+|\d+)?")

QUERY_ID = re.compile(r"(q|query|question|topic)_?id")
POSITIVE_ID = re.compile(r"(pos|positives?)(_doc|_document|_passage)?_p?ids?")
PASSAGE_ID = re.compile(r"(p|doc|document|corpus|passage)_?ids?|docno")
ID = re.compile(r"_?id")
NO_TEXT = re.compile(r"|(.*_)?ids?|[qp]id|docid|index|idx|unnamed:_\d+|__index_level_\d+__")

_LABELS = "labels?|gold_label", "is_(relevant|selected|duplicate|positive|supporting)|has_answer"
_LABELS += "rel|relevant|relevance(_label|_score)?|grade", "scores?|similarity(_score)?"
LABELS = [re.compile(one) for one in _LABELS]  # the surest first
ITEM_TEXT = re.compile(r"(passage_|paragraph_)?text|passage|contents?|body|document")

_KNOWN = QUERY, POSITIVE, BESIDE_A_QUERY, NEGATIVE, QUERY_ID, POSITIVE_ID, PASSAGE_ID, ID, *LABELS


def spelled(name: str) -> str:
    return re.sub(r"[ -]+", "_", name.strip().lower())


def is_a(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(spelled(name)))


def is_usual(name: str) -> bool:
    return any(is_a(pattern, name) for pattern in _KNOWN)
