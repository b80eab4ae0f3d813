"""The promises of a plan, checked plainly on random corpora, and its figures on real ones."""

from itertools import combinations, pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfield.core.speech import measures
from nearfield.core.speech.planner import Planner, Rules
from nearfield.core.speech.shuffling import noisy_order, permutation, stream
from nearfield.storage import InputError
from nearfield.storage.speech.plan import Epoch

SHAPES = {
    "even": lambda rng, n: rng.uniform(0.1, 20, n),
    "long tail": lambda rng, n: np.minimum(rng.lognormal(0, 1.5, n), 20),
    "equal": lambda rng, n: np.full(n, 0.1 * rng.integers(1, 200)),
    "two lengths": lambda rng, n: rng.choice([1.0, 20.0], n),
}


def batches_of(epoch):
    return [epoch.order[start:stop].tolist() for start, stop in pairwise(epoch.edges)]


def fewest_possible(durations, rules):
    left, count = sorted(durations), 0
    while left:
        size = rules.batch_size or max(
            n for n in range(1, len(left) + 1) if n * left[-1] <= rules.max_duration
        )
        left, count = left[:-size], count + 1
    return count


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    durations = SHAPES[draw(st.sampled_from(list(SHAPES)))](rng, draw(st.integers(1, 300)))
    budget = draw(
        st.tuples(st.floats(20, 400), st.none()) | st.tuples(st.none(), st.integers(1, 40))
    )
    strategy, randomness = (
        draw(st.sampled_from(["pools", "semi-sorted"])),
        draw(st.sampled_from([0, 0.1, 1, 50])),
    )
    return durations, Rules(
        *budget, draw(st.integers(1, 9)), draw(st.integers(0, 9)), strategy, randomness
    )


@settings(max_examples=500)
@given(cases())
def test_every_promise_holds_in_every_epoch(case):
    durations, rules = case
    planner, ranks = Planner(durations, rules), rules.world_size
    if -(-fewest_possible(durations, rules) // ranks) * ranks > len(durations):
        with pytest.raises(InputError, match="cannot give each"):
            planner.epoch(0)
        return
    for number in (3, 0, 1, 1000):
        batches = batches_of(planner.epoch(number))
        assert sorted(n for batch in batches for n in batch) == list(range(len(durations)))
        assert all(batches) and len(batches) == planner.steps * ranks
        if rules.batch_size:
            assert max(map(len, batches)) <= rules.batch_size
            short = {n // ranks for n, batch in enumerate(batches) if len(batch) < rules.batch_size}
            assert len(short) <= 2
        else:
            assert all(
                len(batch) * durations[batch].max() <= rules.max_duration for batch in batches
            )
    np.random.seed(1)
    assert batches_of(Planner(durations.copy(), rules).epoch(1000)) == batches


def test_an_epoch_that_needs_more_steps_is_repacked(monkeypatch):
    monkeypatch.setattr("nearfield.core.speech.planner._HEADROOM", 0)
    durations = SHAPES["even"](np.random.default_rng(0), 2000)
    planner = Planner(durations, Rules(100, None, strategy="semi-sorted", randomness=0.5))
    tight = [n for n in range(20) if planner._fewest(planner._order(n, 0.5)) > planner.steps]
    epoch = planner.epoch(tight[0])
    assert not measures.broken_promises(durations, epoch, planner._rules, planner.steps)
    assert measures.padding(durations, epoch) > 0.1  # less random, not sorted


def test_the_figures_equal_their_definitions():
    durations = SHAPES["long tail"](np.random.default_rng(0), 400)
    planner = Planner(durations, Rules(60, None, 3))
    first, second = planner.epoch(0), planner.epoch(1)
    costs = [len(batch) * max(durations[batch]) for batch in batches_of(first)]
    pairs = [
        {pair for batch in batches_of(e) for pair in combinations(sorted(batch), 2)}
        for e in (first, second)
    ]
    steps = [costs[start : start + 3] for start in range(0, len(costs), 3)]
    assert measures.padding(durations, first) == pytest.approx(1 - sum(durations) / sum(costs))
    assert measures.repeated_pairs(first, second) == len(pairs[0] & pairs[1]) / len(pairs[0])
    balance = np.mean([np.mean(step) / max(step) for step in steps])
    assert measures.imbalance(durations, first, 3) == pytest.approx(1 - balance)


@pytest.mark.parametrize(
    ("order", "edges", "words"),
    [
        ([0, 1, 2, 3], [0, 2, 2, 4], "empty"),
        ([0, 1, 2, 2], [0, 2, 4], "missing or repeated"),
        ([0, 1, 2, 3], [0, 3, 4], "over the budget"),
        ([0, 1, 2, 3], [0, 1, 2, 4], "steps"),
    ],
)
def test_the_check_before_publishing_can_fail(order, edges, words):
    epoch = Epoch(np.array(order), np.array(edges))
    assert words in measures.broken_promises(np.ones(4), epoch, Rules(2, None, 2), 1)[0]


def figures(durations, rules):
    planner = Planner(durations, rules)
    first, second = planner.epoch(0), planner.epoch(1)
    imbalance = measures.imbalance(durations, first, rules.world_size)
    return measures.padding(durations, first), measures.repeated_pairs(first, second), imbalance


@pytest.mark.parametrize("budget", [(200, None), (None, 20)])
def test_randomness_trades_padding_for_new_pairs(budget):
    durations = SHAPES["even"](np.random.default_rng(0), 10_000)
    paddings, pairs, _ = zip(
        *(figures(durations, Rules(*budget, randomness=r)) for r in (0, 0.1, 1, 10)), strict=True
    )
    assert (np.diff(paddings) > 0).all() and (np.diff(pairs) < 0).all()


def test_pools_do_not_straddle_a_gap():
    padding, pairs, _ = figures(
        SHAPES["two lengths"](np.random.default_rng(0), 20_000), Rules(200, None)
    )
    assert padding < 0.003 and pairs < 0.03


def test_the_noise_has_its_stated_range():
    durations = np.linspace(5, 25, 20_001)
    moved = durations[noisy_order(durations, 0.1, stream(1))] - durations
    assert np.abs(moved[2000:-2000]).max() == pytest.approx(0.1 * 20 / 2, rel=0.08)


def test_shuffles_are_even():
    counts = np.unique(
        [permutation(stream(n), 3) for n in range(6000)], axis=0, return_counts=True
    )[1]
    assert len(counts) == 6 and np.abs(counts - 1000).max() < 120


@pytest.mark.parametrize(
    ("corpus", "lhotse"),
    [
        ("librispeech_train_clean_100", (0.033, 0.045)),
        ("commonvoice_ps", (0.064, 0.179)),
        ("ami_train_turns", (0.099, 0.127)),
    ],
)
def test_real_corpora(shared_data, corpus, lhotse):
    table = pq.read_table(shared_data / "speech" / "durations" / f"{corpus}.parquet")
    padding, pairs, imbalance = figures(
        table["duration"].to_numpy().astype(float), Rules(600, None, 8)
    )
    assert padding <= 0.75 * lhotse[0] and pairs <= lhotse[1] and imbalance <= 0.01
