"""The kernels' measures beside the rules in plain Python."""

import random
import re
import string
import textwrap
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from nearfield.core.curation.filter.measuring import measure
from nearfield.core.curation.filter.page import MOST_ITEMS
from nearfield.core.curation.filter.rules import CUTTING, MEASURED, limits_of
from nearfield.core.curation.filter.texts import texts_of

STOP_WORDS = ["the", "be", "to", "of", "and", "that", "have", "with"]
WORDS = [*STOP_WORDS, "The", "river", "größe", "дом", "2024", "stone", "walks", "#", "-", "•"]
RARE = ["{", "Lorem Ipsum", "JavaScript", "privacy policy", "uses cookies", "w" * 1001, "so.[12]"]
ENDS = ["", ".", ".", ".", "!", "...", "…", ",", '."']
POLICY = "terms of use|privacy policy|cookie policy|uses cookies|use of cookies|use cookies"


def made_text(rng):
    def line():
        words = rng.choices(WORDS[: rng.choice([3, 99])], k=rng.randint(0, 14))
        words += [rng.choice(RARE)] * (rng.random() < 0.1)
        return " " * rng.randint(0, 1) + " ".join([*words, "end"]) + rng.choice(ENDS)

    lines = [line() for _ in range(rng.randint(0, 12))]
    lines += rng.choices([*lines, " "], k=rng.randint(0, 3))
    return "".join(one + "\n" * rng.choice([1, 1, 2, 3]) for one in lines)[: rng.choice([-1, None])]


def tokens(text):
    return re.findall(r"so\.\[12|\w+|\.\.\.|\S", text)


def repeats(items):
    later = [one for n, one in enumerate(items) if one in items[:n]]
    return len(later) / max(len(items), 1), sum(map(len, later))


def repeated_runs(words, size):
    seen, characters, place = set(), 0, 0
    while place + size <= len(words):
        if (run := tuple(words[place : place + size])) in seen:
            characters, place = characters + len("".join(run)), place + size
        else:
            seen.add(run)
            place += 1
    return characters


def gopher(text):
    every, lines, size = tokens(text), [one.strip() for one in text.splitlines()], len(text) or 1
    words = [one for one in every if one.strip(string.punctuation + "•…")]
    count, mean = len(every) or 1, len("".join(words)) / (len(words) or 1)
    yield from (len(words), len(words), mean, mean, text.count("#") / count)
    yield (text.count("...") + text.count("…")) / count
    yield sum(one.startswith(("-", "•")) for one in lines) / (len(lines) or 1)
    yield sum(one.endswith(("...", "…")) for one in lines) / (len(lines) or 1)
    yield sum(any(map(str.isalpha, one)) for one in every) / count
    yield len({*every} & {*STOP_WORDS})
    for share, characters in map(repeats, (re.split("\n\n+", text.strip()), re.split("\n+", text))):
        yield from (share, characters / size)
    for n in (2, 3, 4):
        runs = Counter(zip(*(every[k:] for k in range(n)), strict=False))
        [(run, times)] = runs.most_common(1) or [((), 0)]
        yield len(" ".join(run)) * times * (times > 1) / size
    yield from (repeated_runs(every, n) / size for n in range(5, 11))


def c4(text, line_end):
    """Its measures, and the lines that stay."""
    kept, lorem, curly = [], 0, 0
    for line in text.splitlines():
        words, line = line.split(), re.sub(r"(?<=\.)\[\d+]", "", line.strip())
        is_ended = line.endswith(tuple('.!"')) and not line.endswith("...")
        if len(words) < 3 or max(map(len, words)) > 1000 or (line_end and not is_ended):
            continue
        lorem += "lorem ipsum" in line.lower()
        if "javascript" not in line.lower():
            curly += "{" in line
            kept += [line] * (not re.search(POLICY, line.lower()))
    return [lorem, curly, sum(1 + len(re.findall(r"\. \w", line)) for line in kept)], kept


def fineweb(text):
    lines = [line for line in text.split("\n") if line.strip()]
    yield sum(line.endswith((".", "!")) for line in lines) / (len(lines) or 1)
    yield sum(len(line) <= 30 for line in lines) / (len(lines) or 1)
    yield repeats(lines)[1] / (len(text.replace("\n", "")) or 1)
    yield text.count("\n") / (len(tokens(text)) or 1)


def measured(texts, sets, *changes):
    """Each one's measures, and what the cuts leave of it."""
    count = len(texts)
    columns = {"text": pa.array(texts, pa.large_string()), "is_joined": [False] * count}
    batch = pa.record_batch(columns | {"own_bytes": pa.nulls(count, pa.int32())})
    found, cuts = measure(sets, limits_of(sets, changes), texts_of(batch, np.arange(count)))
    left = [text.encode() for text in texts]
    for row, start, stop, _ in cuts[::-1]:
        left[row] = left[row][:start] + left[row][stop:]
    own = {rule.name: found[:, n] for n, rule in enumerate(MEASURED) if rule.group in sets}
    return own, [text.decode() for text in left]


@pytest.mark.parametrize("sets", ["gopher", "c4", "fineweb", "gopher,c4,fineweb"])
def test_measures_and_cuts_equal_plain_python(sets):
    rng, sets = random.Random(0), sets.split(",")
    texts = [made_text(rng) for _ in range(500)]
    found, left = measured(texts, sets, *["c4.unwrap=off"] * ("c4" in sets))
    for row, text in enumerate(texts):
        expected = [*gopher(text)] if "gopher" in sets else []
        if "c4" in sets:
            own, lines = c4(text, line_end="fineweb" not in sets)
            expected, text = expected + own, "\n".join(lines)
            assert [line.strip() for line in left[row].splitlines() if line.strip()] == lines
        expected += fineweb(text) if "fineweb" in sets else []
        got = {name: values[row] for name, values in found.items()}
        assert got == pytest.approx(dict(zip(found, expected, strict=True))), texts[row]
    assert all(len(set(values)) > 1 for values in found.values())


@pytest.mark.parametrize(
    ("text", "split"),
    [
        (
            "Don't go, Mr. Smith's dog (well-fed) barks!",
            "Do n't go , Mr. Smith 's dog ( well - fed ) barks !",
        ),
        ("It costs $3.50, or 5%, for 10km.", "It costs $ 3.50 , or 5 % , for 10 km ."),
        ("See https://a.org/b-c, e.g. a.org/x-y.", "See https://a.org/b-c , e.g. a.org/x-y ."),
        ("Wait...what?No.Yes 1-2 this/that", "Wait ... what?No . Yes 1 - 2 this / that"),
    ],
)
def test_words_are_split_as_spacy_splits_them(text, split):
    letters = [any(map(str.isalpha, word)) for word in split.split()]
    found, _ = measured([text], ["gopher"])
    assert found["gopher.alphabetic_words"] == pytest.approx(np.mean(letters))
    assert found["gopher.min_words"] == len(re.findall(r"\S*\w\S*", split))


def test_marks_need_not_count_as_words():
    found, _ = measured(["Yes, (and) 12!"], ["gopher"], "gopher.count_marks=off")
    assert found["gopher.alphabetic_words"] == pytest.approx(2 / 3)


def test_windows_line_ends_change_no_measure():
    rng, sets = random.Random(1), ["gopher", "c4", "fineweb"]
    texts = [made_text(rng) for _ in range(50)]
    found, left = measured(texts, sets)
    again, its_left = measured([text.replace("\n", "\r\n") for text in texts], sets)
    assert its_left == [text.replace("\n", "\r\n") for text in left]
    assert all(np.array_equal(found[name], again[name]) for name in found)


def test_a_hard_wrapped_paragraph_stays_whole():
    prose = textwrap.fill("The river runs past the mill and on to the distant sea. " * 9, 70)
    text = f"Menu\n\n{prose}\n\nLog in\n"
    assert measured([text], ["c4"])[1] == [f"{prose}\n\n"]
    assert len(measured([text], ["c4"], "c4.unwrap=off")[1][0]) < len(prose) / 2


def test_citations_go_and_subscripts_stay():
    text = "It reads argv[1] first.[2][3] So[citation needed] they say.[edit]"
    assert measured([text], ["c4"])[1] == ["It reads argv[1] first. So they say."]


def test_a_text_longer_than_the_tables_is_measured():
    found, _ = measured(["".join(f"w{n % 1000}\n" for n in range(2 * MOST_ITEMS))], ["gopher"])
    assert found["gopher.max_words"] == 2 * MOST_ITEMS
    assert found["gopher.repeated_lines"] > 0.99
    assert found["gopher.repeated_line_text"] == pytest.approx(0.79, abs=0.01)
    assert found["gopher.repeated_5grams"] == pytest.approx(0.79, abs=0.01)


def test_any_characters_leave_whole_texts():
    rng, signs = random.Random(2), ".'[]1a -\n\r\x85\u2028\0é😀\U0010ffff…/:"
    texts = ["".join(rng.choices(signs, k=rng.randint(0, 30))) for _ in range(5000)]
    found, left = measured(texts, ["gopher", "c4", "fineweb"])
    assert all(np.isfinite(values).all() for values in found.values())
    assert all(text.strip() for text, n in zip(left, found["c4.min_sentences"], strict=True) if n)


@pytest.mark.parametrize("rule", CUTTING, ids=lambda rule: rule.name)
def test_each_cut_can_be_turned_off(rule):
    text = {
        "c4.longest_word": f"It is {'w' * 1001}.",
        "c4.line_end": "It has no end",
        "c4.line_words": "Too short.",
        "c4.javascript": "Turn JavaScript on.",
        "c4.policy": "Read our Terms of Use.",
        "c4.citations": "It is known.[1] Is it?",
    }[rule.name]
    assert measured([text], ["c4"])[1] != [text]
    assert measured([text], ["c4"], f"{rule.name}=off")[1] == [text]
