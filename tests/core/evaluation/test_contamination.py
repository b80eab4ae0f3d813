import textwrap
from pathlib import Path

import pytest
import tiny
import tiny_mmlu

from nearfield.core.evaluation import contamination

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


def test_a_model_finds_what_words_leave_in_doubt_and_needs_no_index(cli, direct, tmp_path):
    (data := tmp_path / "quiz.txt").write_text(
        "A sailor rows 14 miles down the river to the harbour, and then walks 3 miles back to his "
        "cabin. How far has the sailor travelled?"
    )
    texts = {
        "far": "A seaman paddles 14 miles down the river to port, then strolls 5 km back to "
        "his hut. How far has he travelled?",
        "other": "The river harbour is 14 miles from my cabin, and no sailor knows its taxes.",
    }
    flags = tiny.write_corpus(tmp_path / "c.jsonl", texts), "--data", data, "--json"
    assert cli("contamination", *flags, "--out", tmp_path / "plain").json["leaked"] == []
    flags += "--semantic", "--min-similarity", 0.7
    [found] = cli("contamination", *flags, "--out", tmp_path / "leaks").json["leaked"]
    assert (found["document_id"], found["kind"], found["documents"]) == ("far", "reworded", 1)
    assert cli("decontaminate", *flags, "--out", tmp_path / "out", "--cut").json["kept"] == 1


def test_unchecked_questions_do_not_pass_as_clean(check, mmlu, direct, tmp_path):
    check({}, "--limit", 2)
    mmlu("--contamination", tmp_path / "leaks").refused("checked 2 of the 9")
