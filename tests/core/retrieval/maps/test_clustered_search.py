import json

import numpy as np
import oracle
import pytest
import tiny
from backends import ROOMY, TIGHT, device_backends, every_backend

from nearfield.core.retrieval.publish import publishing
from nearfield.core.search.centroids import Centroids
from nearfield.core.search.clustered.streaming import StreamedLists
from nearfield.core.search.clustered.tuning import ProbeNeeds
from nearfield.core.search.cpu.backend import CpuBackend
from nearfield.core.search.join import Join, Side
from nearfield.core.search.lists import sort_into_lists
from nearfield.core.search.recall import estimate_recall
from nearfield.core.search.table import load
from nearfield.storage import open_result
from nearfield.storage.progress import unwatched

VECTORS, GROUPS = tiny.topical_vectors(4000)
CLUSTERED = ["--search", "clustered"]


@every_backend
@pytest.mark.parametrize(
    ("probes", "k", "memory"), [(1, 6, ROOMY), (2, 6, 2 * TIGHT), (5, 100, ROOMY)]
)
def test_the_join_finds_the_best_in_the_probed_lists(backend, probes, k, memory):
    vectors, centroids = oracle.unit(VECTORS[:2500]), oracle.unit(VECTORS[-8:]).astype(np.float32)
    order, nearness = np.argsort(-vectors @ centroids.T), np.sort(-vectors @ centroids.T)
    # Rounding may rank two lists either way round, where a vector is about as near to both.
    clear = np.diff(nearness)[:, [0, probes - 1]].min(axis=1) > 0.02
    side, order = Side(vectors[clear].astype(np.float16), GROUPS[:2500][clear]), order[clear]
    searcher, queries, steps = backend(memory), np.arange(300, 900), []
    probed = searcher.nearest_lists(side.vectors, Centroids.in_one_cell(centroids), probes)
    np.testing.assert_array_equal(probed[:, 0], order[:, 0])
    np.testing.assert_array_equal(np.sort(probed), np.sort(order[:, :probes]))
    probed[::3, 1:] = -1
    starts, places = sort_into_lists(side, probed[:, 0], len(centroids), k, len(side))
    floors = np.where(np.arange(len(side)) % 2, np.float32(0.6), -np.inf).astype(np.float32)
    table = searcher.table(len(side), side.vectors, k)
    load(table, places[::-1], np.arange(len(side)), side, 0.5)  # which the next load must undo
    table.visit(places[:50], probed[:50], starts, 0)
    load(table, places, np.arange(len(side)), side, np.inf, floors)
    table.visit(places[queries], probed[queries], starts, 0, steps.append)
    reached = np.zeros((len(side), len(side)), bool)
    reached[queries] = (probed[queries, :, None] == probed[:, 0]).any(axis=1)
    scores = oracle.cosines(side.vectors, side.vectors, side.groups, side.groups)
    scores[~(reached | reached.T)] = -np.inf
    top = table.result(places)
    oracle.assert_exact(top.ids[::2], top.scores[::2], scores[::2])
    expected = oracle.best(scores[1::2], k)
    wanted = expected >= 0.6
    np.testing.assert_allclose(top.scores[1::2][wanted], expected[wanted], atol=oracle.TOLERANCE)
    assert wanted.any() and (top.scores[1::2][top.ids[1::2] >= 0] > 0.59).all()
    assert sum(steps) == pytest.approx(1)


@every_backend
@pytest.mark.parametrize("k", [1, 16, 70])
@pytest.mark.parametrize("mean", [0, 6])
def test_crowded_scores_and_ceilings_lose_nothing(backend, k, mean):
    """With a large mean, hundreds of scores are within rounding of a row's K-th."""
    vectors = oracle.unit(oracle.unit(VECTORS[:1500]) + mean / 32**0.5).astype(np.float16)
    queries, targets = Side(vectors[:200], GROUPS[:200]), Side(vectors, GROUPS[:1500])
    scores = oracle.cosines(queries.vectors, vectors, queries.groups, targets.groups)
    ranked, ranks = -np.sort(-scores)[:, :500], 2 * np.arange(200)
    gaps = ranked[:, :-1] - ranked[:, 1:]  # each ceiling goes into a wide one
    ranks += [gaps[row, rank : rank + 40].argmax() for row, rank in enumerate(ranks)]
    ceilings = (ranked[:, 1:] + gaps / 2)[np.arange(200), ranks].astype(np.float32)
    join, everyone = Join(queries, targets, row_ceilings=ceilings), np.arange(200)
    centroids = Centroids.in_one_cell(vectors[-8:])
    homes = backend().nearest_lists(vectors, centroids, 1)[:, 0]
    streamed = StreamedLists(backend(TIGHT), centroids, homes, 8).top_k(
        join, everyone, k, unwatched
    )
    for top in (streamed, backend().exact_for_sample(join, everyone, k)):
        allowed = np.where(scores > ceilings[:, None], -np.inf, scores)
        oracle.assert_exact(top.ids, top.scores, allowed)
        np.testing.assert_allclose(top.copy_scores, ranked[:, 0], atol=oracle.TOLERANCE)


@device_backends
def test_few_of_the_targets_above_a_ceiling_are_scored_again(backend, monkeypatch):
    vectors, searcher, scored = oracle.unit(VECTORS).astype(np.float16), backend(), []
    queries, targets = Side(vectors[:50], np.zeros(50, int)), Side(vectors[50:], np.ones(3950, int))
    cosines = searcher._kernels.cosines
    monkeypatch.setattr(
        searcher._kernels, "cosines", lambda *a: scored.append(len(a[1])) or cosines(*a)
    )
    top = searcher.exact(Join(queries, targets, row_ceilings=np.zeros(50)), np.arange(50), 4)
    scores = oracle.cosines(queries.vectors, targets.vectors, queries.groups, targets.groups)
    oracle.assert_exact(top.ids, top.scores, np.where(scores > 0, -np.inf, scores))
    assert sum(scored) < (scores > 0).sum() / 10


def test_the_real_flow_meets_the_target_and_says_what_it_got(neighbors, cli, tmp_path):
    summary = neighbors(VECTORS, GROUPS, *CLUSTERED, "--recall", 0.9).json
    low, high = summary["recall_interval"]
    assert (summary["search"], summary["empty_slots"]) == ("clustered", 0)
    assert low < summary["recall"] < high
    assert 0.9 <= oracle.true_recall(tmp_path / "map", GROUPS) < 0.97
    assert oracle.true_recall(tmp_path / "map", GROUPS) == pytest.approx(
        summary["recall"], abs=high - low
    )
    assert cli("verify", tmp_path / "map", "--json").json["recall_target"] == 0.9


@pytest.mark.usefixtures("direct")
class TestDirectly:
    @pytest.mark.parametrize("target", [0.5, 0.95, 0.995, 1])
    def test_targets(self, neighbors, tmp_path, target):
        assert neighbors(VECTORS, GROUPS, *CLUSTERED, "--recall", target).json["recall"] >= target
        assert oracle.true_recall(tmp_path / "map", GROUPS) >= target

    def test_it_searches_further_when_it_falls_short(self, neighbors, tmp_path, monkeypatch):
        monkeypatch.setattr(ProbeNeeds, "probes_for", lambda *arguments: (1, 1, 0))
        outcome = neighbors(VECTORS, GROUPS, *CLUSTERED)
        assert "short of 0.95" in outcome.err
        assert outcome.json["recall"] >= 0.95
        assert oracle.true_recall(tmp_path / "map", GROUPS) > 0.94

    def test_a_doubtful_recall_gets_a_larger_sample_first(self, neighbors, monkeypatch):
        check, samples = publishing.check_map, []

        def unlucky_at_first(asked, crew):
            found, figures = check(asked, crew)
            samples.append(asked.sample)
            if len(samples) == 1:
                found.recall, found.recall_interval = 0.895, (0.885, 0.905)
            return found, figures

        monkeypatch.setattr(publishing, "check_map", unlucky_at_first)
        outcome = neighbors(VECTORS, GROUPS, *CLUSTERED, "--recall", 0.9)
        assert (samples, outcome.json["recall_rows"]) == ([1024, 4096], len(VECTORS))
        assert "short of" not in outcome.err

    def test_verify_fails_a_map_below_its_target(self, neighbors, cli, tmp_path):
        assert neighbors(VECTORS, GROUPS, *CLUSTERED, "--recall", 0.6).code == 0
        path = tmp_path / "map" / "manifest.json"
        manifest = json.loads(path.read_text())
        manifest["settings"]["recall"] = 0.95
        path.write_text(json.dumps(manifest))
        outcome = cli("verify", tmp_path / "map")
        assert outcome.code == 1
        assert "below the target 0.95" in outcome.err

    def test_rows_left_short_are_filled(self, neighbors, tmp_path):
        # A far-off group of its own, whose rows meet no other group in any list near them.
        vectors, groups = VECTORS.copy(), GROUPS.copy()
        vectors[:400, 0] += 40
        groups[:400] = -1
        assert neighbors(vectors, groups, *CLUSTERED, "--recall", 0.5).json["empty_slots"] == 0
        assert oracle.true_recall(tmp_path / "map", groups) >= 0.5

    @pytest.mark.parametrize("noise", [0, 0.01])
    def test_half_the_corpus_is_one_text(self, neighbors, tmp_path, noise):
        vectors, groups = VECTORS.copy(), GROUPS.copy()
        vectors[::2] = vectors[0] + noise * vectors[::2]
        groups[:200] = 0
        summary = neighbors(vectors, groups, *CLUSTERED).json
        if noise:
            assert oracle.recall_as_given(tmp_path / "map", vectors, groups) >= 0.95
        else:
            assert oracle.true_recall(tmp_path / "map", groups) >= 0.95
            assert "all" not in summary["search_effort"]
            assert open_result(tmp_path / "map").neighbors[0].tolist() == list(range(200, 232, 2))

    @pytest.mark.parametrize("rows", [1, 2, 30])
    def test_tiny_inputs(self, neighbors, tmp_path, rows):
        assert neighbors(VECTORS[:rows], None, *CLUSTERED).code == 0
        oracle.assert_exact_result(open_result(tmp_path / "map"))

    @pytest.mark.parametrize("flags", [[], ["--k", 100], ["--max-similarity", 0.8]])
    def test_regions_do_not_change_the_map(self, neighbors, tmp_path, monkeypatch, flags):
        vectors, flags = VECTORS.copy(), [*CLUSTERED, "--recall", 0.9, *flags]
        vectors[::4] = vectors[0]  # more copies than a table holds
        assert "all" not in neighbors(vectors, GROUPS, *flags, out="whole").json["search_effort"]
        assert neighbors(vectors, GROUPS, *flags, "--shards", 3, out="shards").json
        monkeypatch.setattr(CpuBackend, "table_rows", lambda *arguments: 500)
        assert neighbors(vectors, GROUPS, *flags, out="tight").json
        whole = open_result(tmp_path / "whole")
        for name in ("shards", "tight"):
            oracle.assert_same_map(whole, cut := open_result(tmp_path / name))
            assert cut.snapshot == whole.snapshot

    def test_lists_in_cells_meet_the_target_however_they_are_cut(self, neighbors, tmp_path):
        vectors, groups = tiny.topical_vectors(24_000)
        for shards in (1, 4):
            assert neighbors(vectors, groups, *CLUSTERED, "--shards", shards, out=f"{shards}").json
        oracle.assert_same_map(whole := open_result(tmp_path / "1"), open_result(tmp_path / "4"))
        assert len(Centroids.stored(whole.path, whole.map_piece.trained).cells) > 10
        rows = np.arange(0, len(vectors), 24)
        scores = oracle.cosines(vectors[rows], vectors, groups[rows], groups)
        assert 0.945 < oracle.recall(whole.neighbors[rows], scores) < 0.99

    @pytest.mark.parametrize("shards", [1, 3])
    def test_into_a_database(self, knn, index, tmp_path, shards):
        stored = tiny.write_corpus(tmp_path / "db.jsonl", tiny.documents(300))
        queries = tiny.write_corpus(tmp_path / "q.jsonl", tiny.documents(100, seed=1))
        assert index(stored, tmp_path / "db").code == 0
        flags = "--database", tmp_path / "db", "--shards", shards, *CLUSTERED
        summary = knn(queries, tmp_path / "map", *flags).json
        result = open_result(tmp_path / "map")
        scores = oracle.result_cosines(result, [0] * len(result), [1] * len(result.database))
        oracle.assert_well_formed(result.neighbors, result.scores, scores)
        assert 0.95 <= summary["recall"] == oracle.recall(result.neighbors, scores) < 1

    def test_real_vectors(self, neighbors, shared_data, tmp_path):
        stored = np.load(shared_data / "text" / "peps-minilm.npz")
        vectors, groups = stored["vectors"], stored["documents"]
        assert neighbors(vectors, groups, *CLUSTERED).json["empty_slots"] == 0
        rows = np.arange(0, len(vectors), 60)
        scores = oracle.cosines(vectors[rows], vectors, groups[rows], groups)
        assert oracle.recall(open_result(tmp_path / "map").neighbors[rows], scores) > 0.945


def test_the_interval_covers_the_truth_though_slots_fail_together():
    rng = np.random.default_rng(0)
    hits = np.where(rng.random(100_000) < 0.1, rng.integers(0, 16, 100_000), 16)
    draws = (rng.choice(hits, 512, replace=False) for _ in range(400))
    intervals = [estimate_recall(draw, np.full(512, 16), len(hits)) for draw in draws]
    assert 0.92 < np.mean([low <= hits.mean() / 16 <= high for _, low, high in intervals]) < 0.99
