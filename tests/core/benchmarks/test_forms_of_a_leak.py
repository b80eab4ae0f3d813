"""What any user would call a leak, and what none would."""

import random
import textwrap
from itertools import pairwise

import pytest
import tiny

from nearfield.core.benchmarks.copies import is_too_short, makes_a_card
from nearfield.core.benchmarks.finder import LeakFinder
from nearfield.storage.evaluation.questions import Question
from nearfield.storage.ragged import Ragged

BEFORE, AFTER = tiny.documents(2, seed=9).values()
PROBLEM = (
    "Marla packs 17 crates with 12 pears each, gives 31 pears to her neighbour, and sells the rest "
    "at 2 coins a pear. How many coins does she earn?"
)
SOLUTION = "She packs 17 * 12 = 204 pears. After the gift she has 173. So she earns 173 * 2 = 346."


def item(text, *choices, label="A", **more):
    return Question("s", 0, text, choices, label if choices else "", **more)


def found(items, *texts, around=True):
    """For each text, the items that leak, each with its kind."""
    pages = [f"{BEFORE}. {text} {AFTER}" if around else text for text in texts]
    leaks = [
        one
        for one in LeakFinder([items]).find(Ragged.of_strings(pages))
        if one.share >= 0.75 or one.kind != "copy"
    ]
    return [
        {one.item: one.kind for one in reversed(leaks) if one.row == row}
        for row in range(len(texts))
    ]


def leaking(items, *texts, **more):
    return list(map(bool, found(items, *texts, **more)))


def test_a_question_with_only_its_right_answer():
    asked = "Which guild first kept the tide ledgers?"
    quiz = [item(asked, "The rope makers", "The lantern keepers", "Monks", label="B")]
    texts = f"{asked}\nAnswer: the lantern keepers", f"{asked} The rope makers", asked, f"{asked} B"
    assert leaking(quiz, *texts, "The lantern keepers") == [True, False, False, False, False]


def test_a_short_answer_must_stand_next_to_its_question_as_a_word():
    asked = "Which river runs through the old town of Velmark?"
    quiz = [item(asked, answers=("River Osk", "Osk"))]
    assert leaking(quiz, f"{asked} The Osk.", f"{asked} A kiosk.", f"{asked} {BEFORE} Osk") == [
        True,
        False,
        False,
    ]


def test_a_passage_leaks_only_with_its_question():
    asked = "does the valley railway still run in winter"
    quiz = [item(asked, "no", "yes", context=(passage := " ".join(BEFORE.split()[::-1])))]
    texts = f"{passage}\n{asked}?", f"{asked}? No.", passage, asked
    assert leaking(quiz, *texts, around=False) == [True, True, False, False]


def test_a_blank_may_be_filled():
    quiz = [item("The parcel would not fit the hatch since the _ was too wide.", "parcel", "hatch")]
    assert leaking(quiz, quiz[0].text.replace("_", "parcel")) == [True]


def test_a_solution_without_its_question_or_under_another_name():
    body = """    found = 0
    for weight in rows:
        found += heavy(weight, limit)
    return found or tally(rest, limit)"""
    head = """def tally(rows, limit):
    'Count the rows above the limit.'
    >>> tally([3, 9], 4)
    1
"""
    quiz = [item(PROBLEM, answers=(SOLUTION,)), item(head, answers=(body,))]
    texts = SOLUTION, body, (head + body).replace("tally", "mine"), body.replace("+=", "-=")
    assert found(quiz, *texts) == [{0: "copy"}, {1: "copy"}, {1: "copy"}, {}]
    assert leaking([item("Give a length.", answers=("return len(text)",))], "return len(text)") == [
        False
    ]


def test_a_short_item_is_a_leak_as_a_card_and_not_as_a_sentence():
    quiz = [
        item("The capital of Peru is", answers=("Lima",)),
        item("What is it?", answers=("a cat",)),
    ]
    texts = (
        "Q: The capital of Peru is\nA: Lima",
        "The capital of Peru is Lima.",
        "What is it? A cat.",
    )
    assert leaking(quiz, *texts) == [True, False, False]
    assert list(map(is_too_short, quiz)) == [False, True]
    assert not makes_a_card(item("What is it?", "a cat", "a dog", "an owl"))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        (
            "The old harbour lanterns faded",
            "Why did the old harbour lanterns fade so slowly that night?",
        ),
        (
            "Старые портовые фонари медленно погасли",
            "Почему старые портовые фонари так медленно погасли в ту ночь?",
        ),
        ("港口的旧灯慢慢熄灭了", "那天晚上港口的旧灯为什么熄灭得那么慢"),
        ("โคมไฟเก่าค่อยๆดับลง", "ทำไมโคมไฟเก่าที่ท่าเรือจึงค่อยๆดับลงอย่างช้าๆในคืนนั้น"),
    ],
)
def test_too_short_is_alike_in_every_script(short, long):
    assert found([item(short), item(long)], short, long) == [{}, {1: "copy"}]


def test_spelling_spacing_and_hyphens_hide_nothing():
    forms = (
        textwrap.fill(PROBLEM.upper(), 7),
        PROBLEM.replace("neigh", "neigh-\n").replace("Marla", "Márla"),
    )
    assert found([item(PROBLEM)], *forms) == [{0: "copy"}] * 2


def test_a_question_that_shares_its_passage_with_a_copy_has_not_leaked():
    passage = tiny.documents(1, words=(200, 200))["doc-0-0"]
    endings = "Who wrote these lines to the king?", "In which year did the war end?"
    quiz = [item(f"{passage} {one}", "Ann", "Bo", "Cy", "Di") for one in endings]
    assert found(quiz, f"{quiz[0].text} Ann Bo Cy Di", passage) == [{0: "copy"}, {}]
    [leak] = LeakFinder([quiz]).find(
        Ragged.of_strings([f"{quiz[0].text} A. Ann B. Bo C. Cy D. Di"])
    )
    assert endings[0] in leak.preview and len(leak.preview) < 350 < len(leak.passage)


def test_texts_and_items_without_words():
    for quiz in ([item("")], [item("?!", "+", "-")], [item("17 31 12 " * 9)], [item(PROBLEM)]):
        assert not any(leaking(quiz, "", "👍", "\u0301", "17. 12. 31. 2. " * 30, around=False))


def test_a_terse_question_needs_its_signs():
    tables = (
        "versions 8, 7, 6, 5 and 3.4",
        "[34, 5, 6, 7, 8]; [3, 4, 5, 6, 7, 8]",
        "3 - 4 = 5 6 7 8",
    )
    texts = "Q: 3+4= (a) 5 (b) 6 (c) 7 (d) 8", "[34, 5] and so on. 3 + 4 = A. 5 B. 6 C. 7 D. 8"
    assert (
        leaking([item("3 + 4 =", "5", "6", "7", "8")], *texts, *tables) == [True] * 2 + [False] * 3
    )


NAMES = "Ann Bo Cyril Dana Emil Fay Gus Hedda Ivo Jill Karl Lena Milo Nora Otto Pia".split()  # noqa: SIM905


def brackets(rng):
    opened = rng.choices("([{<", k=rng.randint(2, 9))
    closed = (")]}>"["([{<".index(one)] for one in reversed(opened))
    start = "Complete the rest of this sequence, so that all of its brackets are closed. Input:"
    return f"{start} {' '.join(opened)}", " ".join(closed)


def liars(rng):
    names = rng.sample(NAMES, 5)
    said = (f"{b} says {a} {rng.choice(['lies', 'tells the truth'])}." for a, b in pairwise(names))
    return f"{names[0]} lies. {' '.join(said)} Does {names[-1]} tell the truth?", rng.choice(
        ["Yes", "No"]
    )


def steps(rng):
    moves = (
        f"Take {rng.randint(2, 9)} steps {rng.choice(['left', 'right', 'back'])}." for _ in range(4)
    )
    return f"If you follow these instructions, are you back at the start? {' '.join(moves)}", "No"


def sums(rng):
    a, b, c, d, e, f = (rng.randint(1, 9) for _ in range(6))
    one, two, three = rng.choices("+-*", k=3)
    return f"(({a} {one} {b} + {e}) {two} ({c} {three} {d} * {f})) =", str(rng.randint(10, 99))


def shelf(rng):
    books = rng.sample(["red", "green", "blue", "black", "white", "brown", "gray", "pink"], 3)
    start = (
        "Each paragraph describes three objects in a fixed order. Its statements are consistent."
    )
    rules = (
        f"The {a} book is to the {rng.choice(['left', 'right'])} of the {b} book."
        for a, b in (rng.sample(books, 2), rng.sample(books, 2))
    )
    return "{} On a shelf are a {} book, a {} book and a {} book. ".format(
        start, *books
    ) + " ".join(rules), books[0]


@pytest.mark.parametrize("make", [brackets, liars, steps, sums, shelf])
def test_of_a_templates_items_only_the_benchmarks_own_are_leaks(make):
    rng = random.Random(0)
    pairs = list(dict(make(rng) for _ in range(400)).items())[:250]
    quiz = [item(asked, answers=(answer,)) for asked, answer in pairs[:125]]
    leaks = found(quiz, *(f"Q: {asked}\nA: {answer}" for asked, answer in pairs))
    assert leaks == [{number: "copy"} for number in range(125)] + [{}] * 125


def test_rewordings_and_variants_have_reasons_of_their_own():
    reworded = (
        "After filling seventeen crates with a dozen pears apiece, Marla hands 31 pears to a "
        "neighbour. She sells what remains for 2 coins per pear. What does she earn?"
    )
    variant = (
        PROBLEM.replace("Marla", "Tom").replace("17", "40").replace("31", "9").replace("her", "his")
    )
    other = (
        "Tom has 12 crates of pears. He sells 5 of the crates at 40 coins each. How many are left?"
    )
    for around in (True, False):
        kinds = found([item(PROBLEM, answers=("346",))], reworded, variant, other, around=around)
        assert kinds == [{0: "reworded"}, {0: "variant"}, {}]


def test_without_numbers_a_rewording_needs_the_choices_too():
    asked = "Which organelle of a plant cell captures sunlight and stores its energy as glucose?"
    quiz = [item(asked, "the chloroplast", "the mitochondrion", "the ribosome", "the vacuole")]
    reworded = (
        "In plant cells, sunlight is captured and the energy stored as glucose by which organelle? "
        "(a) ribosomes (b) chloroplasts (c) vacuoles (d) mitochondria"
    )
    textbook = "A plant cell captures sunlight, and stores the energy as glucose for the night."
    assert found(quiz, reworded, textbook) == [{0: "reworded"}, {}]
