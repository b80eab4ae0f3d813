"""Updating a clustered map: its lists are kept, and the cost follows the change."""

import shutil

import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.retrieval.maps import choice
from nearfield.core.search.cpu.backend import CpuBackend
from nearfield.storage import open_result
from nearfield.storage.corpus.maps import CentroidPiece

pytestmark = pytest.mark.usefixtures("direct")
VECTORS, GROUPS = tiny.topical_vectors(4040)
FLAGS = "--search", "clustered", "--recall", 0.9
NOW = VECTORS[20:], GROUPS[20:]


@pytest.fixture
def before(neighbors, tmp_path):
    assert neighbors(VECTORS[:4000], GROUPS[:4000], *FLAGS).code == 0
    return open_result(tmp_path / "map")


def test_only_the_change_is_searched(before, neighbors, tmp_path, monkeypatch):
    assigned, nearest = [], CpuBackend.nearest_lists
    monkeypatch.setattr(
        CpuBackend, "nearest_lists", lambda *a: assigned.append(len(a[1])) or nearest(*a)
    )
    summary, after = neighbors(*NOW, *FLAGS).json, open_result(tmp_path / "map")
    bereft = (before.neighbors[20:] < 20).any(axis=1)
    assert summary["reused_rows"] == 3980 - bereft.sum()
    assert assigned == [40, 40 + bereft.sum()]
    np.testing.assert_array_equal(after.map_piece.homes[:3980], before.map_piece.homes[20:])
    nearness = oracle.unit(NOW[0]) @ CentroidPiece(after.path, after.map_piece.trained).centroids.T
    assert (nearness[np.arange(4020), after.map_piece.homes] > nearness.max(axis=1) - 0.02).all()

    assert oracle.true_recall(tmp_path / "map", NOW[1]) >= 0.9
    kept = np.flatnonzero(~bereft)
    assert (after.scores[kept] >= before.scores[20:][kept]).all()
    scores = oracle.result_cosines(after, NOW[1], NOW[1])[kept]
    deserved = (scores[:, 3980:] >= oracle.best(scores, 16)[:, -1:]).sum()
    assert (after.neighbors[kept] >= 3980).sum() >= 0.9 * deserved > 100


@pytest.mark.parametrize("flags", [[], ["--k", 100], ["--max-similarity", 0.8]])
def test_any_memory_repairs_alike(neighbors, tmp_path, monkeypatch, flags):
    now, flags = (VECTORS[5:], GROUPS[5:]), [*FLAGS, *flags]
    assert neighbors(VECTORS[:4000], GROUPS[:4000], *flags).code == 0
    shutil.copytree(tmp_path / "map", tmp_path / "tight")
    roomy = neighbors(*now, *flags).json
    monkeypatch.setattr(choice, "job_memory", lambda *arguments: 40_000)
    tight = neighbors(*now, *flags, "--shards", 3, out="tight").json
    assert tight["reused_rows"] == roomy["reused_rows"] > 3000
    oracle.assert_same_map(open_result(tmp_path / "tight"), open_result(tmp_path / "map"))


def test_every_copy_of_a_crowd_meets_a_new_row(neighbors, tmp_path):
    vectors, flags = VECTORS.copy(), [*FLAGS, "--k", 4, "--max-similarity", 0.995]
    vectors[:400], vectors[-1] = vectors[0], vectors[0] + 0.2 * vectors[-1]
    assert neighbors(vectors[:-1], None, *flags).code == 0
    assert neighbors(vectors, None, *flags).json["reused_rows"] == len(vectors) - 1
    assert (open_result(tmp_path / "map").neighbors[:400, 0] == len(vectors) - 1).all()


def test_one_text_in_many_documents_is_matched_in_little_memory(neighbors, monkeypatch):
    vectors, groups = VECTORS.copy(), np.arange(len(VECTORS)) // 2
    vectors[::2] = vectors[0]
    assert neighbors(vectors[:-2], groups[:-2], *FLAGS).code == 0
    monkeypatch.setattr(choice, "job_memory", lambda *arguments: 16_000)
    assert neighbors(vectors, groups, *FLAGS).json["reused_rows"] == len(vectors) - 2


def test_a_new_search_says_why(before, neighbors):
    vectors = VECTORS[:4000].copy()
    vectors[::8] = tiny.topical_vectors(500, seed=1)[0]
    outcome = neighbors(vectors, GROUPS[:4000], *FLAGS)
    assert outcome.json["reused_rows"] == 0
    assert "new search, as over half" in outcome.err


def test_a_changed_database(knn, index, tmp_path):
    texts, flags = tiny.documents(300), ["--database", tmp_path / "db", *FLAGS]
    queries = tiny.write_corpus(tmp_path / "q.jsonl", tiny.documents(100, seed=1))
    for stored in (texts, dict(list(texts.items())[2:]) | tiny.documents(100, seed=2)):
        assert index(tiny.write_corpus(tmp_path / "db.jsonl", stored), tmp_path / "db").code == 0
        summary = knn(queries, tmp_path / "map", *flags).json
    result = open_result(tmp_path / "map")
    scores = oracle.result_cosines(result, [0] * len(result), [1] * len(result.database))
    oracle.assert_well_formed(result.neighbors, result.scores, scores)
    assert summary["reused_rows"] > 0.9 * len(result)
    assert oracle.recall(result.neighbors, scores) >= 0.9
