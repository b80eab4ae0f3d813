import json
import random

import numpy as np
import oracle
import pyarrow.parquet as pq
import pytest
import tiny
import torch

from nearfield.core.curation.negatives import mining
from nearfield.core.retrieval import embed

PASSAGES = list(tiny.documents(60, words=(5, 12)).values())
PAIRS = [
    (" ".join(random.Random(n).sample(text.split(), 3)), text)
    for n, text in enumerate(PASSAGES[:40])
]
PAIRS += [(PAIRS[0][0], PASSAGES[n]) for n in (1, 2, 3)] + [(PAIRS[5][0], PASSAGES[41]), PAIRS[7]]
CORPUS = [*PASSAGES[30:], *PASSAGES[:4], PAIRS[9][0]]  # with positives under other ids, and a query


@pytest.fixture
def files(tmp_path):
    rows = ({"frage": query, "passage": positive, "more": 1} for query, positive in PAIRS)
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return (
        tmp_path / "pairs.jsonl",
        "--corpus",
        tiny.write_corpus(tmp_path / "c.jsonl", dict(enumerate(CORPUS))),
    )


@pytest.fixture
def negatives(curate, model, files, tmp_path):
    def run(**options):
        flags = [
            f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
            for name, value in options.items()
        ]
        summary = curate("negatives", *files, "--model", model, "--devices", "cpu", *flags).json
        return summary, pq.read_table(tmp_path / "out" / "negatives.parquet").to_pylist()

    return run


def by_query(rows):
    found = {}
    for row in rows:
        found.setdefault(row["frage"], {})[row["negative"]] = None
    return {query: list(negatives) for query, negatives in found.items()}


def allowed(model, absolute_margin=-9, relative_margin=None, max_score=9, min_score=-9, **_):
    """For each query, all that it may have, the best first."""
    passages = list(dict.fromkeys([*CORPUS, *(positive for _, positive in PAIRS)]))
    queries = list(dict(PAIRS))
    cosines = oracle.unit(embed(queries, model)) @ oracle.unit(embed(passages, model)).T
    for query, row in zip(queries, cosines, strict=True):
        scores, own = dict(zip(passages, row, strict=True)), {p for q, p in PAIRS if q == query}
        lowest = min(map(scores.get, own))
        most = min(
            max_score,
            lowest - absolute_margin,
            9 if relative_margin is None else lowest - abs(lowest) * relative_margin,
        )
        fitting = [p for p in passages if p not in {query, *own} and min_score <= scores[p] <= most]
        yield query, sorted(fitting, key=lambda passage: -scores[passage])


@pytest.fixture(scope="module")
def middle(model):
    return round(
        float(np.median(embed([q for q, _ in PAIRS], model) @ embed(PASSAGES, model).T)), 3
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"relative_margin": 0.05},
        {"absolute_margin": 0.03, "range_min": 4},
        {"max_score": None},
        {"min_score": None, "num_negatives": 30},
    ],
)
def test_the_same_as_brute_force(options, negatives, model, middle, monkeypatch):
    monkeypatch.setattr(mining, "_MOST_PIECE_SLOTS", 200)
    options = {name: middle if value is None else value for name, value in options.items()}
    summary, rows = negatives(**options)
    first, count = options.get("range_min", 0), options.get("num_negatives", 3)
    expected = {query: found[first:][:count] for query, found in allowed(model, **options)}
    assert by_query(rows) == {query: found for query, found in expected.items() if found}
    assert summary["short"] == sum(len(found) < count for found in expected.values())
    assert (summary["pairs"], summary["repeated_pairs"], summary["checked"]) == (45, 1, 40)


def peer(model, **options):
    from datasets import Dataset
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.util import mine_hard_negatives

    dataset = Dataset.from_list(
        [{"frage": query, "passage": positive} for query, positive in PAIRS]
    )
    loaded = SentenceTransformer(str(model), device="cpu")
    return mine_hard_negatives(dataset, loaded, corpus=CORPUS, verbose=False, **options).to_list()


@pytest.mark.parametrize("output_scores", [False, True])
@pytest.mark.parametrize("layout", ["triplet", "n-tuple", "labeled-pair", "labeled-list"])
def test_every_layout_is_the_peers(layout, output_scores, negatives, model):
    options = {"output_format": layout, "range_min": 1} | (
        {"output_scores": True} if output_scores else {}
    )
    ours, theirs = negatives(**options)[1], peer(model, **options)
    assert [list(row) for row in ours] == [list(row) for row in theirs]
    for own, other in zip(ours, theirs, strict=True):
        assert own == {
            n: pytest.approx(v, abs=1e-3) if "score" in n else v for n, v in other.items()
        }


def test_rows_that_the_peer_leaves_short_are_filled(negatives, model):
    options = {"relative_margin": 0.05, "range_max": 6}
    ours, theirs = by_query(negatives(**options)[1]), by_query(peer(model, **options))
    assert all(ours[query][: len(found)] == found for query, found in theirs.items())
    assert sum(map(len, ours.values())) > sum(map(len, theirs.values())) > 0


def test_a_random_draw_stays_in_its_range_however_the_work_is_cut(negatives, model, monkeypatch):
    options = {"sampling_strategy": "random", "range_min": 2, "range_max": 12}
    drawn, ranked = by_query(negatives(**options)[1]), dict(allowed(model))
    ranks = np.array(
        [[ranked[query].index(one) for one in found] for query, found in drawn.items()]
    )
    assert set(ranks.flat) == set(range(2, 12)) and (np.diff(ranks) > 0).all()
    monkeypatch.setattr(mining, "_MOST_PIECE_SLOTS", 100)
    assert by_query(negatives(**options)[1]) == drawn != by_query(negatives(**options, seed=1)[1])


def test_a_cross_encoder_scores_again(negatives, curate, files, model, tmp_path):
    from sentence_transformers import CrossEncoder

    torch.manual_seed(0)
    scorer = CrossEncoder(str(model), num_labels=1, device="cpu")
    torch.nn.init.normal_(scorer.model.classifier.weight)
    scorer.save(str(tmp_path / "scorer"), create_model_card=False)
    options = {"absolute_margin": 0, "range_max": 5}
    ours = by_query(negatives(**options, cross_encoder=tmp_path / "scorer")[1])
    theirs = by_query(peer(model, **options, cross_encoder=scorer))
    full = {query: found for query, found in theirs.items() if len(found) == 3}
    assert len(full) > 5 and full.items() <= ours.items()
    assert sum(map(len, ours.values())) > sum(map(len, theirs.values()))
    curate("negatives", *files, "--model", model, "--cross-encoder", model).refused("not trained")


def test_the_trainer_takes_a_step(negatives, model, tmp_path):
    from datasets import Dataset
    from sentence_transformers import (
        SentenceTransformer,
        SentenceTransformerTrainer,
        SentenceTransformerTrainingArguments,
    )
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    data = Dataset.from_parquet(negatives()[0]["negatives_file"], cache_dir=str(tmp_path / "cache"))
    loaded = SentenceTransformer(str(model), device="cpu")
    before = loaded.encode(PASSAGES[0])
    asked = SentenceTransformerTrainingArguments(
        tmp_path / "run", max_steps=1, learning_rate=0.01, use_cpu=True, report_to="none"
    )
    outcome = SentenceTransformerTrainer(
        loaded, asked, data, loss=MultipleNegativesRankingLoss(loaded)
    ).train()
    assert outcome.training_loss > 0 and not np.allclose(loaded.encode(PASSAGES[0]), before)


def test_other_limits_and_more_pairs_embed_only_what_is_new(negatives, files, cli, tmp_path):
    assert negatives()[0]["embedded"] == 40 + 61
    assert cli("gc", tmp_path / "out", "--json").json["removed_pieces"] == 0
    assert negatives(num_negatives=5)[0]["embedded"] == 0
    more = [{"frage": "a new one", "passage": PASSAGES[0]}, {"frage": " ", "passage": "lost"}]
    files[0].write_text("\n".join([files[0].read_text(), *map(json.dumps, more)]))
    summary = negatives()[0]
    assert (summary["embedded"], summary["empty_pairs"]) == (1, 1)


@pytest.mark.parametrize("fault", ["barred", "deeper"])
def test_a_wrong_result_is_not_published(fault, curate, files, model, tmp_path, monkeypatch):
    def wrong(search):
        ids, scores = allowed(search)
        if fault == "barred":
            ids[:, 0] = search._positives.values[search._positives.offsets[:-1]]
        return (ids, scores) if fault == "barred" else (np.roll(ids, -1, 1), np.roll(scores, -1, 1))

    allowed = mining._Search.allowed
    monkeypatch.setattr(mining._Search, "allowed", wrong)
    outcome = curate("negatives", *files, "--model", model)
    assert outcome.code == 1 and "not published" in outcome.err
    assert not (tmp_path / "out" / "negatives.parquet").exists()
