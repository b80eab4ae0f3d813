import numpy as np
import oracle
import pytest
import torch
from backends import INTERPRETED, TIGHT, device_backends, every_backend
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfield.core.search.brute_force import best_scores
from nearfield.core.search.cpu.exact import search_exact
from nearfield.core.search.join import Join, Side


def random_side(rng, rows, dimensions, groups, distinct=None):
    pool = oracle.unit(rng.normal(size=(distinct or rows, dimensions))).astype(np.float16)
    vectors = pool[rng.integers(distinct, size=rows)] if distinct else pool
    return Side(vectors, rng.integers(groups, size=rows))


def truth(join):
    queries, targets = join.queries, join.targets
    return oracle.cosines(queries.vectors, targets.vectors, queries.groups, targets.groups)


@every_backend
@settings(max_examples=8 if INTERPRETED else 30)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([1, 2, 63, 511, 512, 513, 1100]),
    targets=st.sampled_from([None, None, 1, 70, 600]),
    dimensions=st.sampled_from([2, 17, 48]),
    groups=st.sampled_from([1, 2, 40, 10**12]),
    distinct=st.sampled_from([None, None, 1, 30]),
    k=st.sampled_from([1, 3, 16, 100, 700]),
)
def test_search_equals_brute_force(backend, seed, rows, targets, dimensions, groups, distinct, k):
    rng = np.random.default_rng(seed)
    side = random_side(rng, rows, dimensions, groups, distinct)
    join = Join(side, random_side(rng, targets, dimensions, groups, distinct) if targets else side)
    chosen = rng.permutation(rows)[: rng.integers(1, rows + 1)] if seed % 2 else np.arange(rows)
    oracle.assert_exact(*backend().exact(join, chosen, k)[:2], truth(join)[chosen])


@pytest.mark.parametrize("ceiling", [np.inf, 0.4])
@pytest.mark.parametrize("k", [128, 900])
def test_both_ways_to_a_large_k_give_the_same_bits(k, ceiling, monkeypatch):
    side = random_side(np.random.default_rng(0), 2700, 24, 9, distinct=700)
    join, rows = Join(side, side, ceiling), np.arange(100, 1300)
    selected = search_exact(join, rows, k)
    monkeypatch.setattr("nearfield.core.search.cpu.exact._TARGETS_PER_SLOT", 0)
    for found, expected in zip(selected, search_exact(join, rows, k), strict=True):
        np.testing.assert_array_equal(found, expected)
    if ceiling == np.inf:
        oracle.assert_exact(*selected[:2], truth(join)[rows])


@every_backend
def test_ties_go_to_the_lowest_ids(backend):
    rng = np.random.default_rng(0)
    pool = oracle.unit(rng.normal(size=(5, 384))).astype(np.float16)
    kinds = rng.integers(5, size=1300)
    side = Side(pool[kinds], np.arange(1300) // 7)
    ids = backend().exact(Join(side, side), np.arange(1300), 16).ids
    for row in range(1300):
        twins = np.flatnonzero((kinds == kinds[row]) & (side.groups != side.groups[row]))
        assert ids[row].tolist() == twins[:16].tolist()


@every_backend
def test_scores_closer_than_float16_are_told_apart(backend):
    rng = np.random.default_rng(0)
    crowd = oracle.unit(rng.normal(size=64) + 0.02 * rng.normal(size=(700, 64)))
    side = Side(crowd.astype(np.float16), np.arange(700))
    join = Join(side, side)
    oracle.assert_exact(*backend().exact(join, np.arange(700), 8)[:2], truth(join))


@every_backend
@pytest.mark.parametrize("dimensions", [33] if INTERPRETED else [33, 384, 768])
def test_any_split_of_the_rows_gives_the_same_bits(backend, dimensions):
    side = random_side(np.random.default_rng(1), 1200, dimensions, 100, distinct=900)
    join = Join(side, side)
    whole = backend().exact(join, np.arange(1200), 16)
    parts = [backend().exact(join, rows, 16) for rows in np.split(np.arange(1200), [1, 4, 530])]
    np.testing.assert_array_equal(whole.ids, np.concatenate([part.ids for part in parts]))
    np.testing.assert_array_equal(whole.scores, np.concatenate([part.scores for part in parts]))


@every_backend
@pytest.mark.parametrize("ceiling", [0.3, 0.9])
def test_near_copies_are_kept_out_and_recorded(backend, ceiling):
    side = random_side(np.random.default_rng(2), 900, 6, 50, distinct=500)
    join = Join(side, side, ceiling)
    scores = truth(join)
    top = backend().exact(join, np.arange(900), 8)
    oracle.assert_exact(top.ids, top.scores, np.where(scores > ceiling, -np.inf, scores))
    best_copies = oracle.best(np.where(scores > ceiling, scores, -np.inf), 1)
    assert np.isfinite(best_copies).sum() > 500
    np.testing.assert_allclose(
        oracle.scores_of(scores, top.copies[:, None]), best_copies, atol=3e-3
    )


@every_backend
@pytest.mark.parametrize("ceiling", [np.inf, -0.1])
def test_a_zero_vector_gets_the_lowest_ids_outside_its_group(backend, ceiling):
    side = random_side(np.random.default_rng(3), 300, 8, 20)
    side.groups[:100], side.vectors[::29] = 0, 0
    join = Join(side, side, ceiling)
    top, scores = backend().exact(join, np.arange(300), 4), truth(join)
    oracle.assert_exact(top.ids, top.scores, np.where(scores > ceiling, -np.inf, scores))
    first = np.flatnonzero(side.groups)[:4].tolist()
    assert top.ids[0].tolist() == first if ceiling > 0 else top.copies[0] == first[0]


@device_backends
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_targets_and_hits_that_exceed_the_memory(backend, noise):
    rng = np.random.default_rng(4)
    vectors = oracle.unit(1 + noise * rng.normal(size=(2200, 20))).astype(np.float16)
    side, small = Side(vectors, np.arange(2200) // 50), backend(TIGHT)
    join, rows, steps = Join(side, side), np.arange(500, 520 if noise < 1 else 600), []
    assert not small._loader.fits(vectors)
    oracle.assert_exact(*small.exact(join, rows, 4, steps.append)[:2], truth(join)[rows])
    assert sum(steps) == pytest.approx(len(rows))


@device_backends
def test_one_text_many_times_does_not_flood_the_hits(backend, monkeypatch):
    side = random_side(np.random.default_rng(5), 2000, 32, 1)
    side.vectors[::2], side.groups[:] = side.vectors[0], np.arange(2000) // 100
    join, searcher, scored = Join(side, side), backend(), []
    cosines = searcher._kernels.cosines
    monkeypatch.setattr(
        searcher._kernels, "cosines", lambda *a: scored.append(len(a[1])) or cosines(*a)
    )
    top = searcher.exact(join, np.arange(2000), 4)
    oracle.assert_exact(top.ids, top.scores, truth(join))
    assert top.ids[0].tolist() == [100, 102, 104, 106]
    assert sum(scored) < 100 * 2000  # the copies alone are 500 pairs a row


@every_backend
@pytest.mark.parametrize(("k", "ceiling"), [(4, np.inf), (4, 0.3), (30, np.inf)])
def test_rescoring_keeps_the_best_candidates(backend, k, ceiling):
    rng = np.random.default_rng(0)
    side = random_side(rng, 60, 9, 8, distinct=20)
    join, rows, candidates = (
        Join(side, side, ceiling),
        np.arange(5, 50),
        rng.integers(-1, 60, (45, 12)),
    )
    offered = (candidates[:, :, None] == np.arange(60)).any(axis=1) & (truth(join)[rows] <= ceiling)
    top = backend().rescore(join, rows, candidates, k)
    oracle.assert_exact(top.ids, top.scores, np.where(offered, truth(join)[rows], -np.inf))


@device_backends
@pytest.mark.parametrize("ceiling", [np.inf, 0.5])
def test_brute_force_on_a_device(backend, ceiling):
    side = random_side(np.random.default_rng(6), 900, 12, 3)
    asked = Join(side, side, ceiling), np.arange(0, 900, 7), 70
    np.testing.assert_allclose(backend(TIGHT).best_scores(*asked), best_scores(*asked), atol=1e-6)


def test_ids_are_64_bit():
    from nearfield.core.search.cpu.top_k import RunningTopK

    running, ids = RunningTopK(np.array([2**40]), 2, np.inf), 2**40 + np.arange(16)
    running.fold_rows(-np.arange(16, dtype=np.float32)[None], np.array([0]), ids, ids)
    assert running.top.ids.tolist() == [[2**40 + 1, 2**40 + 2]]


def test_progress_adds_up_and_threads_are_given_back():
    side = random_side(np.random.default_rng(0), 1500, 8, 50)
    threads, steps = torch.get_num_threads(), []
    search_exact(Join(side, side), np.arange(100, 900), 4, steps.append)
    assert sum(steps) == pytest.approx(800)
    assert torch.get_num_threads() == threads


def test_real_vectors(shared_data):
    stored = np.load(shared_data / "text" / "peps-minilm.npz")
    side = Side(oracle.unit(stored["vectors"]).astype(np.float16), stored["documents"])
    rows = np.arange(30_000, 30_300)
    scores = oracle.cosines(side.vectors[rows], side.vectors, side.groups[rows], side.groups)
    oracle.assert_exact(*search_exact(Join(side, side), rows, 16)[:2], scores)
