import textwrap
from pathlib import Path

import pytest
import tiny
import tiny_mmlu

from nearfield.core.evaluation import contamination
from nearfield.core.evaluation.overlap import CopyFinder
from nearfield.storage.evaluation.questions import Question

ANATOMY = tiny_mmlu.rows("anatomy", "test")
FORMS = {
    "verbatim": lambda row: "{}\nA. {}\nB. {}\nC. {}\nD. {}".format(*row),
    "loud <b>": lambda row: "  ".join(" ".join(row[:5]).upper().split()),
    "wrapped": lambda row: textwrap.fill(" (i) ".join([row[0], *reversed(row[1:5])]), 9),
}


@pytest.fixture
def check(cli, index, questions, tmp_path):
    def run(texts, *flags, chunking=()):
        corpus = tiny.write_corpus(tmp_path / "corpus.jsonl", tiny.documents(12, seed=5) | texts)
        assert index(corpus, tmp_path / "index", *chunking).code == 0
        flags = "--data", questions, "--out", tmp_path / "leaks", "--json", *flags
        return cli("contamination", tmp_path / "index", *flags).json

    return run


def planted():
    around = list(tiny.documents(2, seed=9).values())
    pairs = zip(FORMS.items(), ANATOMY, strict=False)
    return {name: f" {form(row)} ".join(around) for (name, form), row in pairs}


def test_copies_are_found_and_scored_apart(check, mmlu, tmp_path):
    found = check(planted())
    places = [(one["subject"], one["index"], one["document_id"]) for one in found["leaked"]]
    assert places == [("anatomy", number, name) for number, name in enumerate(FORMS)]
    assert found["leaked"][1]["passage"] == FORMS["loud <b>"](ANATOMY[1])
    assert "loud &lt;b&gt;" in Path(found["report"]).read_text()
    summary = mmlu("--contamination", tmp_path / "leaks", "--shots", 0).json
    table = tiny_mmlu.predictions(tmp_path / "run")
    right = [a == b for a, b in zip(table["label"], table["prediction"], strict=True)]
    assert (summary["leaked"]["questions"], summary["leaked"]["correct"]) == (3, sum(right[:3]))
    assert (summary["clean"]["questions"], summary["clean"]["correct"]) == (16, sum(right[3:]))


@pytest.mark.parametrize("chunking", [(), ("--stride", 5)])
def test_shards_and_segments_hide_no_copy(chunking, check, direct, monkeypatch):
    monkeypatch.setattr(contamination, "_SHARD_CHUNKS", 7)
    monkeypatch.setattr(contamination, "_SEGMENT_TOKENS", 50)
    monkeypatch.setattr(contamination, "_OVERLAP_TOKENS", 400)
    leaked = check(planted(), chunking=chunking)["leaked"]
    assert [(one["document_id"], one["documents"]) for one in leaked] == [(n, 1) for n in FORMS]


def test_a_rewording_is_only_suspected(cli, direct, tokenizer, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "astronomy_test.csv").write_text(
        "Which planet is closest to the Sun?,Venus,Mercury,Mars,Earth,B\n"
        "What is a light year a measure of?,time,mass,distance,brightness,C\n"
    )
    reworded = "Of Mars, Earth, Mercury and Venus, name the planet that orbits nearest the Sun."
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(3) | {"quiz": reworded})
    cli("index", corpus, "--out", tmp_path / "index", "--tokenizer", tokenizer)
    flags = "--data", tmp_path / "data", "--out", tmp_path / "leaks", "--json"
    found = cli("contamination", tmp_path / "index", *flags).json
    assert found["leaked"] == []
    assert [(one["index"], one["passage"]) for one in found["suspected"]] == [(0, reworded)]


def test_unchecked_questions_do_not_pass_as_clean(check, mmlu, direct, tmp_path):
    check({}, "--limit", 2)
    mmlu("--contamination", tmp_path / "leaks").refused("checked 2 of the 9")


def copies(text, *cells):
    asked = [Question("s", n, q, tuple(choices), "A") for n, (q, *choices) in enumerate(cells)]
    return [copy.question for copy in CopyFinder(asked, asked).copies_in(text, 0.75)]


def test_a_question_that_shares_its_passage_with_a_copy_has_not_leaked():
    passage = tiny.documents(1, words=(200, 200))["doc-0-0"]
    first = (f"{passage} Who wrote these lines to the king?", "Ann", "Bo", "Cy", "Di")
    second = (f"{passage} In which year did the war end?", "Ann", "Bo", "Cy", "Di")
    assert copies(" ".join(first), first, second) == [0]
    assert copies(passage, first, second) == []


def test_a_terse_question_needs_its_choices_in_order():
    terse = ("3 + 4 =", "5", "6", "7", "8")
    assert copies("Q: 3+4= (a) 5 (b) 6 (c) 7 (d) 8", terse) == [0]
    assert copies("versions 8, 7, 6, 5 and 3.4", terse) == []
    assert copies("table = [34, 5, 6, 7, 8]; other = [3, 4, 5, 6, 7, 8]", terse) == []
    assert copies("[34, 5, 6, 7, 8] and so on. 3 + 4 = A. 5 B. 6 C. 7 D. 8", terse) == [0]
