"""No batch exceeds any budget, whichever are given together."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lhotse import MonoCut
from lhotse.dataset.sampling.base import TimeConstraint
from spoken import write_lines

from nearfield.core.speech import BatchSettings, PlanSampler, measures
from nearfield.core.speech.planner import Planner
from nearfield.core.speech.rules import Rules
from nearfield.storage.speech.plan import Epoch

BUCKETS = [
    (),
    ((5, None, 12), (10, None, 14), (20, None, 3)),
    ((8, 30, 16), (8, 60, 9), (20, 50, 6), (20, 100, 2)),
]


def lengths(count, seed=0):
    rng = np.random.default_rng(seed)
    durations = rng.uniform(0.2, 20, count)
    return durations, (durations * rng.uniform(0, 5, count)).astype(np.int64)


def lhotse_allows(durations, rules):
    constraint = TimeConstraint(rules.max_duration, quadratic_duration=rules.quadratic_duration)
    for duration in durations:
        constraint.add(MonoCut("cut", 0, duration, 0))
    return not constraint.exceeded()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=150)
@given(
    st.integers(40, 400),
    st.integers(1, 4),
    st.none() | st.tuples(st.floats(60, 300), st.none() | st.floats(10, 50)),
    st.none() | st.integers(2, 30),
    st.none() | st.integers(100, 900),
    st.sampled_from(BUCKETS),
    st.sampled_from([("pools", 0), ("pools", 1), ("pools", 30), ("semi-sorted", 0.1)]),
)
def test_every_budget_holds(count, ranks, seconds, cap, most_tokens, buckets, strategy):
    if not (seconds or cap or most_tokens or buckets):
        return
    durations, tokens = lengths(count, count)
    most, quadratic = seconds or (None, None)
    rules = Rules(most, None, ranks, 0, *strategy, cap, quadratic, most_tokens, buckets)
    planner = Planner(durations, rules, tokens if most_tokens or buckets == BUCKETS[2] else None)
    for order, edges in map(planner.epoch, (0, 7)):
        assert sorted(order) == list(range(count)) and len(edges) - 1 == planner.steps * ranks
        for batch in (order[start:stop] for start, stop in pairwise(edges)):
            size, longest, wordiest = len(batch), durations[batch].max(), tokens[batch].max()
            assert 0 < size <= (cap or size) and size * wordiest <= (most_tokens or np.inf)
            assert not most or lhotse_allows(durations[batch], rules)
            fitting = [n for d, t, n in buckets if longest <= d and wordiest <= (t or wordiest)]
            assert size <= (fitting[0] if buckets else size)


@pytest.mark.parametrize(
    "more",
    [
        {"max_utterances": 2},
        {"quadratic_duration": 2},
        {"max_tokens": 29},
        {"buckets": ((2, 9, 8), (2, 10, 2))},
        {"buckets": ((1, None, 8),)},
    ],
)
def test_the_check_before_publishing_knows_every_budget(more):
    epoch, tokens = Epoch(np.arange(3), np.array([0, 3])), np.array([1, 10, 1])
    assert not measures.broken_promises(np.full(3, 2.0), epoch, Rules(9, None), 1, tokens)
    [fault] = measures.broken_promises(np.full(3, 2.0), epoch, Rules(9, None, **more), 1, tokens)
    assert "over the budget" in fault


def test_an_empty_transcript_does_not_upset_the_pools_of_a_token_budget():
    durations, tokens = lengths(20_000)
    tokens, paddings = np.maximum(tokens, 1), []
    for tokens[0] in (1, 0):
        epoch = Planner(durations, Rules(None, None, max_tokens=2000), tokens).epoch(0)
        paddings.append(measures.padding(tokens, epoch))
    assert paddings[1] == pytest.approx(paddings[0], rel=0.02)


def test_pools_take_transcripts_into_account():
    durations, tokens = lengths(20_000)
    blind = Planner(durations, Rules(300, None)).epoch(0)
    aware = Planner(durations, Rules(300, None, max_tokens=10_000), tokens).epoch(0)
    both = [sum(measures.padding(one, e) for one in (durations, tokens)) for e in (blind, aware)]
    assert both[1] < 0.4 * both[0]


def test_settings_take_lists_and_text_alike():
    given = {"bucket_duration_bins": [[5.0, 30], [9, 45]], "bucket_batch_size": [8, 4]}
    typed = {"bucket_duration_bins": "[5.0,30], [9,45]", "bucket_batch_size": "8,4"}
    for fields in (given, typed):
        rules = Rules.from_settings(BatchSettings(tokens_field="n", **fields).model_dump())
        assert rules.buckets == ((5, 30, 8), (9, 45, 4))


@pytest.mark.usefixtures("direct")
class TestCommand:
    @pytest.fixture
    def manifest(self, tmp_path):
        rows = [
            {"id": n, "duration": 1 + n % 5, "text": "the word " * (n % 7), "n": n % 9, "by": "me"}
            for n in range(90)
        ]
        return write_lines(tmp_path / "m.json", rows)

    def test_tokens_from_a_field(self, batches, manifest, tmp_path):
        summary = batches(manifest, "--max-tokens", 24, "--tokens-field", "n").json
        found = [[n % 9 for n in batch] for batch in PlanSampler(tmp_path / "plan")]
        padded = [len(batch) * max(batch) for batch in found]
        assert 16 < max(padded) <= 24 and summary["tokens_from"] == "the field n"
        assert summary["token_padding"] == pytest.approx(1 - sum(map(sum, found)) / sum(padded))

    def test_tokens_from_a_tokenizer(self, batches, manifest, llama, tmp_path):
        from transformers import AutoTokenizer

        assert batches(manifest, "--max-tokens", 80, "--tokenizer", llama).code == 0
        encode = AutoTokenizer.from_pretrained(llama).tokenize
        padded = [
            len(batch) * max(len(encode("the word " * (n % 7))) for n in batch)
            for batch in PlanSampler(tmp_path / "plan")
        ]
        assert 50 < max(padded) <= 80

    def test_what_fits_no_batch_is_named(self, batches, manifest):
        bins, counted = "--bucket-duration-bins", ("--tokens-field", "n")
        batches(manifest, "--max-tokens", 7, *counted).refused("line 9", "8 tokens")
        batches(manifest, "--quadratic-duration", 0.5).refused("line 4", "counts as 36")
        batches(manifest, bins, "2,4", "--bucket-batch-size", "9,3").refused("line 5", "fits none")
        flags = bins, "[[5,7]]", "--bucket-batch-size", 3, *counted, "--on-error", "skip"
        assert batches(manifest, *flags).json["skipped"] == 10
        batches(manifest, "--max-tokens", 9, "--tokens-field", "by").refused("number of tokens")
        batches(manifest, "--max-tokens", 9, "--tokens-field", "m").refused("no field 'm'")

    def test_bad_settings(self, batches, manifest):
        bins, sizes = "--bucket-duration-bins", "--bucket-batch-size"
        batches(manifest, "--max-tokens", 9).refused("--tokenizer or --tokens-field")
        batches(manifest, "--tokens-field", "n").refused("need --max-tokens")
        batches(manifest, "--batch-size", 2, "--max-utterances", 2).refused("either")
        batches(manifest, bins, "1,9").refused("together")
        batches(manifest, bins, "1,9", sizes, 3).refused("each of 2 bins")
        batches(manifest, bins, "1;9", sizes, 3).refused("separated by commas")
        batches(manifest, bins, "[[9,9]]", sizes, 3).refused("--tokenizer")
