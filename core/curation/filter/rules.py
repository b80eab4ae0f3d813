"""The rules, with their published limits, and the limits that a user sets."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal, NamedTuple

RuleSet = Literal["gopher", "c4", "fineweb"]
Limits = dict[str, float]  # by name, of the rules that are on


class Rule(NamedTuple):
    name: str
    bound: Literal["at least", "at most", "switch"]
    limit: float
    measures: str
    highest: float = math.inf  # that a limit can be

    @property
    def group(self) -> str:
        return self.name.partition(".")[0]


def _most(name: str, limit: float, of: str) -> Rule:
    return Rule(name, "at most", limit, f"share of {of}", 1)


def _least(name: str, limit: float, of: str) -> Rule:
    return Rule(name, "at least", limit, f"share of {of}", 1)


WHERE = Rule("where", "switch", 1, "the condition is false")
UNDECIDED = Rule("where.null", "switch", 1, "the condition is null, as a field has no value")
LANGUAGE = _least("language", 0.5, "the text that is in the chosen languages")
STOP_WORDS = Rule(
    "gopher.stop_words", "at least", 2, "distinct words among eight common English ones", 8
)

# A kernel gives its measures in the order of its rules. The first rule that fails is the reason.
GOPHER = (
    Rule("gopher.min_words", "at least", 50, "words"),
    Rule("gopher.max_words", "at most", 100_000, "words"),
    Rule("gopher.min_word_length", "at least", 3, "mean length of a word"),
    Rule("gopher.max_word_length", "at most", 10, "mean length of a word"),
    Rule("gopher.hashes", "at most", 0.1, "# signs for each word or mark"),
    Rule("gopher.ellipses", "at most", 0.1, "ellipses for each word or mark"),
    _most("gopher.bullet_lines", 0.9, "lines that start with a bullet"),
    _most("gopher.ellipsis_lines", 0.3, "lines that end in an ellipsis"),
    _least("gopher.alphabetic_words", 0.8, "words and marks that have a letter"),
    STOP_WORDS,
    _most("gopher.repeated_paragraphs", 0.3, "paragraphs that repeat an earlier one"),
    _most("gopher.repeated_paragraph_text", 0.2, "characters in repeated paragraphs"),
    _most("gopher.repeated_lines", 0.3, "lines that repeat an earlier one"),
    _most("gopher.repeated_line_text", 0.2, "characters in repeated lines"),
    *(
        _most(f"gopher.top_{n}gram", limit, f"characters in the commonest run of {n} words")
        for n, limit in enumerate((0.2, 0.18, 0.16), 2)
    ),
    *(
        _most(f"gopher.repeated_{n}grams", limit, f"characters in repeated runs of {n} words")
        for n, limit in enumerate((0.15, 0.14, 0.13, 0.12, 0.11, 0.1), 5)
    ),
)
C4 = (
    Rule("c4.lorem_ipsum", "at most", 0, "lines with “lorem ipsum”"),
    Rule("c4.curly_brackets", "at most", 0, "lines with a {"),
    Rule("c4.min_sentences", "at least", 5, "sentences in the lines that stay"),
)
FINEWEB = (
    _least("fineweb.punctuated_lines", 0.12, "lines that end a sentence"),
    _most("fineweb.short_lines", 0.67, "lines that are short"),
    _most("fineweb.repeated_line_text", 0.01, "characters in repeated lines"),
    Rule("fineweb.line_breaks", "at most", 0.3, "line breaks for each word or mark"),
)
MEASURED = *GOPHER, *C4, *FINEWEB
REMOVING = WHERE, UNDECIDED, LANGUAGE, *MEASURED

CUTTING = (
    Rule("c4.longest_word", "at most", 1000, "characters in a line's longest word"),
    Rule("c4.line_end", "switch", 1, "a line must end a sentence"),
    Rule("c4.line_words", "at least", 3, "words in a line"),
    Rule("c4.javascript", "switch", 1, "a line must not mention JavaScript"),
    Rule("c4.policy", "switch", 1, "a line must not mention terms of use, privacy or cookies"),
    Rule("c4.citations", "switch", 1, "marks such as [1] and [edit] go"),
)
# These change what is measured, and not only where the line is drawn.
SHAPING = (
    *CUTTING,
    Rule("c4.unwrap", "switch", 1, "a hard-wrapped paragraph is cut or kept whole"),
    Rule("gopher.count_marks", "switch", 1, "punctuation marks count as words without a letter"),
    Rule("fineweb.short_line_length", "at most", 30, "characters in a short line"),
)
ADJUSTABLE = {rule.name: rule for rule in (LANGUAGE, *MEASURED, *SHAPING)}


def limits_of(groups: Sequence[str], changes: Sequence[str]) -> Limits:
    """Each change is `NAME=VALUE`. Raises `ValueError` for one that makes no sense."""
    limits: dict[str, float | None] = {
        name: rule.limit for name, rule in ADJUSTABLE.items() if rule.group in groups
    }
    if {"c4", "fineweb"} <= {*groups}:  # as in FineWeb, whose first rule is there to replace it
        limits["c4.line_end"] = None
    for name, _, value in (change.partition("=") for change in changes):
        rule = _named(name.strip())
        if rule.name not in limits:
            flag = "--language" if rule is LANGUAGE else f"--rules {rule.group}"
            raise ValueError(f"The limit {rule.name} has no effect without {flag}")
        limits[rule.name] = _limit(rule, value.strip().lower())
    if "c4" in groups and not limits["c4.min_sentences"]:  # or the cuts could leave an empty text
        limits["c4.min_sentences"] = 1
    return {name: float(limit) for name, limit in limits.items() if limit is not None}


def _named(name: str) -> Rule:
    if name not in ADJUSTABLE:
        near = get_close_matches(name, ADJUSTABLE, 4, 0.6) or ADJUSTABLE
        raise ValueError(f"There is no limit {name!r}. Try {', '.join(near)}")
    return ADJUSTABLE[name]


def _limit(rule: Rule, value: str) -> float | None:
    if value in ("on", "off"):
        return rule.limit if value == "on" else None
    if rule.bound == "switch":
        raise ValueError(f"Write {rule.name}=on or {rule.name}=off")
    try:
        limit = float(value)
    except ValueError:
        limit = math.nan
    if not (math.isfinite(limit) and 0 <= limit <= rule.highest):
        span = f"from 0 to {rule.highest:g}" if math.isfinite(rule.highest) else "of 0 or more"
        raise ValueError(f"Write {rule.name}=off, or a number {span}: {rule.name}={rule.limit:g}")
    return limit
