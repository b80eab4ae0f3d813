import numpy as np
import oracle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfield.core.retrieval.exact import search_exact
from nearfield.core.retrieval.exact_device import Tiling, search_on_device
from nearfield.core.retrieval.join import Join, Side

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def on_device(device):
    return lambda join, rows, k: search_on_device(join, rows, k, device, tiling=Tiling(256, 320))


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
    oracle.assert_exact(*search(join, chosen, k), truth(join)[chosen])


@pytest.mark.parametrize("search", SEARCHES)
def test_ties_go_to_the_lowest_ids(search):
    rng = np.random.default_rng(0)
    pool = oracle.unit(rng.normal(size=(5, 384))).astype(np.float16)
    kinds = rng.integers(5, size=1300)
    side = Side(pool[kinds], np.arange(1300) // 7)
    ids, _ = search(Join(side, side), np.arange(1300), 16)
    for row in range(1300):
        twins = np.flatnonzero((kinds == kinds[row]) & (side.groups != side.groups[row]))
        assert ids[row].tolist() == twins[:16].tolist()


@pytest.mark.parametrize("search", SEARCHES)
def test_scores_closer_than_float16_are_told_apart(search):
    rng = np.random.default_rng(0)
    crowd = oracle.unit(rng.normal(size=64) + 0.02 * rng.normal(size=(700, 64)))
    side = Side(crowd.astype(np.float16), np.arange(700))
    join = Join(side, side)
    oracle.assert_exact(*search(join, np.arange(700), 8), truth(join))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("dimensions", [33, 384, 768])
def test_any_split_of_the_rows_gives_the_same_bits(search, dimensions):
    side = random_side(np.random.default_rng(1), 1200, dimensions, 100, distinct=900)
    join = Join(side, side)
    whole = search(join, np.arange(1200), 16)
    parts = [search(join, rows, 16) for rows in np.split(np.arange(1200), [1, 4, 530])]
    np.testing.assert_array_equal(whole.ids, np.concatenate([part.ids for part in parts]))
    np.testing.assert_array_equal(whole.scores, np.concatenate([part.scores for part in parts]))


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
    oracle.assert_exact(*search_exact(Join(side, side), rows, 16), scores)
