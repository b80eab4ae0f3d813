"""Negatives from the passages' lists, held to a recall."""

import json
import random

import numpy as np
import oracle
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.core.curation.negatives import mining
from nearfield.core.retrieval import embed
from nearfield.core.search import choice
from nearfield.core.search.clustered.tuning import ProbeNeeds

PASSAGES = list(dict.fromkeys(tiny.documents(2500, words=(5, 12)).values()))
PAIRS = {
    " ".join(random.Random(n).sample(text.split(), 4)): text
    for n, text in enumerate(PASSAGES[:600])
}
CLUSTERED = "--search", "clustered"


@pytest.fixture
def negatives(curate, model, tmp_path):
    rows = ({"query": query, "positive": positive} for query, positive in PAIRS.items())
    (pairs := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", dict(enumerate(PASSAGES)))
    return lambda *flags: curate(
        "negatives", pairs, "--corpus", corpus, "--model", model, "--devices", "cpu", *flags
    )


def table(summary):
    return pq.read_table(summary["negatives_file"]).to_pylist()


def true_recall(summary, model, margin=-9):
    scores = oracle.unit(embed(list(PAIRS), model)) @ oracle.unit(embed(PASSAGES, model)).T
    own = np.arange(len(PAIRS)), [PASSAGES.index(text) for text in PAIRS.values()]
    ceilings, scores[own] = scores[own][:, None] - margin, -np.inf
    found = np.reshape([PASSAGES.index(row["negative"]) for row in table(summary)], (-1, 3))
    taken = oracle.scores_of(scores, found)
    assert np.isfinite(taken).all() and (taken <= ceilings + oracle.TOLERANCE).all()
    return (taken >= oracle.best(np.where(scores > ceilings, -np.inf, scores), 3)[:, -1:]).mean()


@pytest.mark.parametrize("margin", [-9, 0])
def test_the_recall_is_met_and_said(negatives, model, margin):
    summary = negatives(*CLUSTERED, "--recall", 0.6, f"--absolute-margin={margin}").json
    assert (summary["search"], summary["short"]) == ("clustered", 0)
    assert 0.6 <= summary["recall"] < 0.95
    assert true_recall(summary, model, margin) == pytest.approx(summary["recall"], abs=0.02)


def test_it_searches_further_when_it_falls_short(negatives, model, monkeypatch):
    monkeypatch.setattr(ProbeNeeds, "probes_for", lambda *arguments: (1, 1, 0))
    outcome = negatives(*CLUSTERED, "--recall", 0.8)
    assert "short of 0.8" in outcome.err and true_recall(outcome.json, model) >= 0.79


def test_the_cut_changes_nothing_and_the_lists_are_kept(negatives, cli, tmp_path, monkeypatch):
    whole = table(negatives(*CLUSTERED).json)
    [trained] = (tmp_path / "out" / "trained").iterdir()
    monkeypatch.setattr(mining, "_MOST_PIECE_SLOTS", 3000)
    written = trained.stat().st_mtime_ns
    assert table(negatives(*CLUSTERED).json) == whole
    assert cli("gc", tmp_path / "out", "--json").json["removed_pieces"] == 0
    assert cli("verify", tmp_path / "out").code == 0 and trained.stat().st_mtime_ns == written


def test_auto_is_exact_until_that_costs_much(negatives, monkeypatch):
    exact = negatives().json
    assert (exact["search"], exact["recall"]) == ("exact", None)
    monkeypatch.setattr(choice, "PIECE_OPERATIONS", {"cpu": 1})
    monkeypatch.setattr(choice, "_EXACT_SHARE", 0)
    assert negatives().json["search"] == "clustered"
    assert negatives("--recall", 1).json["search"] == "exact"


def test_a_cross_encoder_gets_its_candidates_from_the_lists(negatives, model, tmp_path):
    from sentence_transformers import CrossEncoder

    scorer = CrossEncoder(str(model), num_labels=1, device="cpu")
    scorer.save(str(tmp_path / "scorer"), create_model_card=False)
    summary = negatives(*CLUSTERED, "--recall", 0.8, "--cross-encoder", tmp_path / "scorer").json
    assert 0.8 <= summary["recall"] < 1 and summary["negatives"] == 3 * len(PAIRS)
