"""Whole commands on a GPU, real or posing, against brute force on the host."""

import json

import numpy as np
import oracle
import pyarrow.parquet as pq
import pytest
import tiny
from backends import every_gpu

from nearfield.core.retrieval import embed
from nearfield.storage import open_result

pytestmark = [every_gpu, pytest.mark.usefixtures("direct")]
VECTORS, GROUPS = tiny.topical_vectors(3030)


@pytest.mark.parametrize(
    ("flags", "recall"),
    [
        (["--search", "exact"], 0.9999),
        (["--search", "clustered", "--recall", 0.9], 0.89),
        (["--search", "clustered", "--recall", 0.9, "--shards", 3], 0.89),
    ],
)
def test_a_map_is_built_and_repaired(neighbors, cli, tmp_path, flags, recall, device):
    for rows, reused in (slice(0, 3000), 0), (slice(10, None), 2000):
        summary = neighbors(VECTORS[rows], GROUPS[rows], "--devices", device, *flags).json
        assert summary["reused_rows"] >= reused
        assert oracle.true_recall(tmp_path / "map", GROUPS[rows]) >= recall
        assert cli("verify", tmp_path / "map").code == 0


def test_a_clustered_map_into_a_database(neighbors, tmp_path, device):
    np.save(database := tmp_path / "database.npy", VECTORS[1000:])
    flags = "--database", database, "--search", "clustered", "--recall", 0.9
    assert neighbors(VECTORS[:1000], None, "--devices", device, *flags).code == 0
    scores = oracle.unit(VECTORS[:1000]) @ oracle.unit(VECTORS[1000:]).T
    assert oracle.recall(open_result(tmp_path / "map").neighbors, scores) >= 0.89


def test_a_corpus_is_embedded_and_mapped(knn, corpus, tmp_path, device):
    assert knn(corpus, tmp_path / "cpu").code == 0
    assert knn(corpus, tmp_path / "gpu", "--devices", device).code == 0
    expected, found = (open_result(tmp_path / name) for name in ("cpu", "gpu"))
    np.testing.assert_allclose(*map(oracle.all_vectors, (found, expected)), atol=5e-3)
    oracle.assert_exact_result(found)


def test_negatives_are_the_best_below_the_margin(curate, model, tmp_path, device):
    texts = list(tiny.documents(600, words=(8, 14)).values())
    pairs = dict(zip(texts[::2], texts[1::2], strict=True))
    lines = (json.dumps({"query": query, "positive": text}) for query, text in pairs.items())
    (source := tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    flags = "--model", model, "--absolute-margin", 0.01, "--devices", device
    assert curate("negatives", source, *flags).code == 0
    sides = list(pairs), list(pairs.values())
    queries, passages = (oracle.unit(embed(side, model, device="cpu")) for side in sides)
    mined = pq.read_table(tmp_path / "out" / "negatives.parquet").to_pylist()
    assert len(mined) > len(pairs)
    rounding = 2e-3  # the model runs in float16 there
    for number, scores in enumerate(queries @ passages.T):
        own = [row["negative"] for row in mined if row["query"] == sides[0][number]]
        found, ceiling = scores[[sides[1].index(text) for text in own]], scores[number] - 0.01
        surely = np.sort(scores[scores <= ceiling - rounding])[::-1][:3]
        assert len(found) >= len(surely) and (found <= ceiling + rounding).all()
        assert (found[: len(surely)] >= surely - rounding).all()
