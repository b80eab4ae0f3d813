import numpy as np
import oracle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfield.core.retrieval.search.device_exact import search_exact_on_device
from nearfield.core.retrieval.search.device_top_k import Tiling
from nearfield.core.retrieval.search.exact import search_exact
from nearfield.core.retrieval.search.join import Join, Side

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def on_device(device, targets=320):
    return lambda join, rows, k: search_exact_on_device(
        join, rows, k, torch.device(device), Tiling(256, targets)
    )


SEARCHES = [
    pytest.param(search_exact, id="cpu"),
    pytest.param(on_device("cpu"), id="device-code-on-cpu"),
    pytest.param(on_device("cuda"), id="cuda", marks=needs_gpu),
]


def random_side(rng, rows, dimensions, groups, distinct=None):
    pool = oracle.unit(rng.normal(size=(distinct or rows, dimensions))).astype(np.float16)
    vectors = pool[rng.integers(distinct, size=rows)] if distinct else pool
    return Side(vectors, rng.integers(groups, size=rows))


def truth(join):
    queries, targets = join.queries, join.targets
    return oracle.cosines(queries.vectors, targets.vectors, queries.groups, targets.groups)


@pytest.mark.parametrize("search", SEARCHES)
@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([1, 2, 63, 511, 512, 513, 1100]),
    targets=st.sampled_from([None, None, 1, 70, 600]),
    dimensions=st.sampled_from([2, 17, 48]),
    groups=st.sampled_from([1, 2, 40, 10**12]),
    distinct=st.sampled_from([None, None, 1, 30]),
    k=st.sampled_from([1, 3, 16, 100]),
)
def test_search_equals_brute_force(search, seed, rows, targets, dimensions, groups, distinct, k):
    rng = np.random.default_rng(seed)
    side = random_side(rng, rows, dimensions, groups, distinct)
    join = Join(side, random_side(rng, targets, dimensions, groups, distinct) if targets else side)
    chosen = rng.permutation(rows)[: rng.integers(1, rows + 1)] if seed % 2 else np.arange(rows)
    oracle.assert_exact(*search(join, chosen, k)[:2], truth(join)[chosen])


@pytest.mark.parametrize("search", SEARCHES)
def test_ties_go_to_the_lowest_ids(search):
    rng = np.random.default_rng(0)
    pool = oracle.unit(rng.normal(size=(5, 384))).astype(np.float16)
    kinds = rng.integers(5, size=1300)
    side = Side(pool[kinds], np.arange(1300) // 7)
    ids = search(Join(side, side), np.arange(1300), 16).ids
    for row in range(1300):
        twins = np.flatnonzero((kinds == kinds[row]) & (side.groups != side.groups[row]))
        assert ids[row].tolist() == twins[:16].tolist()


@pytest.mark.parametrize("search", SEARCHES)
def test_scores_closer_than_float16_are_told_apart(search):
    rng = np.random.default_rng(0)
    crowd = oracle.unit(rng.normal(size=64) + 0.02 * rng.normal(size=(700, 64)))
    side = Side(crowd.astype(np.float16), np.arange(700))
    join = Join(side, side)
    oracle.assert_exact(*search(join, np.arange(700), 8)[:2], truth(join))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("dimensions", [33, 384, 768])
def test_any_split_of_the_rows_gives_the_same_bits(search, dimensions):
    side = random_side(np.random.default_rng(1), 1200, dimensions, 100, distinct=900)
    join = Join(side, side)
    whole = search(join, np.arange(1200), 16)
    parts = [search(join, rows, 16) for rows in np.split(np.arange(1200), [1, 4, 530])]
    np.testing.assert_array_equal(whole.ids, np.concatenate([part.ids for part in parts]))
    np.testing.assert_array_equal(whole.scores, np.concatenate([part.scores for part in parts]))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("ceiling", [0.3, 0.9])
def test_near_copies_are_kept_out_and_recorded(search, ceiling):
    side = random_side(np.random.default_rng(2), 900, 6, 50, distinct=500)
    join = Join(side, side, ceiling)
    scores = truth(join)
    top = search(join, np.arange(900), 8)
    oracle.assert_exact(top.ids, top.scores, np.where(scores > ceiling, -np.inf, scores))
    best_copies = oracle.best(np.where(scores > ceiling, scores, -np.inf), 1)
    assert np.isfinite(best_copies).sum() > 500
    np.testing.assert_allclose(
        oracle.scores_of(scores, top.copies[:, None]), best_copies, atol=3e-3
    )


def test_wide_device_tiles_pass_over_weak_stretches():
    rng = np.random.default_rng(3)
    join = Join(random_side(rng, 200, 16, 30), random_side(rng, 9000, 16, 30))
    oracle.assert_exact(*on_device("cpu", 4096)(join, np.arange(200), 8)[:2], truth(join))


def test_ids_are_64_bit():
    from nearfield.core.retrieval.search.top_k import RunningTopK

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
