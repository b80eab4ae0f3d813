import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.core.curation.negatives import mining
from nearfield.core.curation.negatives.likeness import Likeness, likeness
from nearfield.core.retrieval import embed
from nearfield.storage.ragged import Ragged

QUERY = "when does the ferry leave"
TEXT = "The first ferry leaves the north pier at seven, and the last one returns before dusk."
LONG = " ".join(tiny.documents(1, 1, (150, 150)).values())
BEFORE, AFTER = tiny.documents(2, 2, (200, 200)).values()
OTHERS = list(tiny.documents(30, 3, (8, 20)).values())


def alike(one, other):
    texts = ([QUERY] * 2, [one, other], [other, one])
    return likeness(*map(Ragged.of_strings, texts)).tolist()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TEXT, f"Island timetable {TEXT}"),
        (TEXT, f"{BEFORE} {TEXT} {AFTER}"),
        (TEXT, TEXT.upper().replace(" ", " \n").replace(",", ";")),
        (TEXT, TEXT.replace("north", "nroth")),
        (TEXT, TEXT.replace("first", "1st").replace("and the", "and then the")),
        (TEXT, f"{BEFORE} {TEXT.replace('seven', '7')} {AFTER}"),
        (f"Timetable {TEXT}", f"{TEXT} Updated daily."),
        ("It sails at seven each morning.", "It sails at 7 each morning."),
        ("At seven", TEXT),
        ("渡轮七点出发", "据说渡轮七点出发。傍晚返回。"),
        (LONG, " ".join(w + "x" * (n % 9 == 0) for n, w in enumerate(LONG.split()))),
    ],
)
def test_copies_and_excerpts_in_either_direction(one, other):
    assert alike(one, other) == [Likeness.COPY] * 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (TEXT, "The first bus leaves the town hall at nine, and tickets are sold on board."),
        ("seven at", TEXT),
        ("pie", TEXT),
        (f"{BEFORE} {LONG}", f"{LONG} {AFTER}"),
        ("cheap boat tickets", "cheap train tickets"),
    ],
)
def test_distinct_passages(one, other):
    assert alike(one, other) == [Likeness.DISTINCT] * 2


@pytest.fixture
def mined(curate, model, tmp_path):
    def run(pairs, corpus, *flags):
        rows = ({"query": query, "positive": positive} for query, positive in pairs)
        (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
        source = tiny.write_corpus(tmp_path / "c.jsonl", dict(enumerate(corpus)))
        return curate(
            "negatives", tmp_path / "p.jsonl", "--corpus", source, "--model", model, *flags
        )

    return run


def negatives_of(outcome, query):
    rows = pq.read_table(outcome.json["negatives_file"]).to_pylist()
    return list(dict.fromkeys(row["negative"] for row in rows if row["query"] == query))


def test_a_query_among_many_copies_gets_the_best_of_the_rest(mined, model):
    words = OTHERS[0].split() + OTHERS[1].split()
    positive, query, rest = " ".join(words), " ".join(words[::-1]), OTHERS[2:]
    copies = [positive + " " * n for n in range(1, 90)] + [" ".join(words[2:-2]), query.upper()]
    copies += [" ".join([*words[:n], "zq", *words[n:]]) for n in range(1, 9)]
    outcome = mined([(query, positive)], copies + rest)
    scores = embed([query], model)[0] @ embed(rest, model).T
    assert negatives_of(outcome, query) == [rest[n] for n in np.argsort(-scores)[:3]]
    assert outcome.json["copies"] > 80 and outcome.json["short"] == 0
    assert "passed over" in Path(outcome.json["report"]).read_text()


@pytest.mark.parametrize(
    "pairs",
    [
        [(f"question {n}", f"{LONG} {own}") for n, own in enumerate(OTHERS[:6])],
        [(f"where is town{n}", f"{LONG} town{n} lies here {AFTER}") for n in range(6)],
        [(f"question {n}", f"This is the answer to question {n}") for n in range(6)],
    ],
)
def test_passages_that_share_a_template_stay(pairs, mined):
    outcome = mined(pairs, [f"Title {pairs[0][1]}"], "--num-negatives", 9)
    assert set(negatives_of(outcome, pairs[0][0])) == {positive for _, positive in pairs[1:]}


def test_a_version_with_another_sentence_is_a_copy(mined):
    version = f"{BEFORE} {OTHERS[1]} {AFTER}"
    outcome = mined([(QUERY, f"{BEFORE} {OTHERS[0]} {AFTER}")], [version, TEXT])
    assert negatives_of(outcome, QUERY) == [TEXT]


@pytest.mark.parametrize(
    ("marked", "fault"), [(False, "a copy of a positive"), (True, "a better negative left out")]
)
def test_the_check_knows_the_rule(marked, fault, mined, monkeypatch):
    def wrong(pairs, queries, ids, wanted):
        return np.full(ids.shape, marked), np.zeros(len(ids), bool)

    monkeypatch.setattr(mining, "copies_of_positives", wrong)
    outcome = mined([(QUERY, TEXT)], [TEXT.upper(), OTHERS[0]])
    assert outcome.code == 1 and fault in outcome.err
