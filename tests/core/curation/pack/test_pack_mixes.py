"""Weights, temperatures and budgets."""

from collections import Counter

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from nearfield.core.curation import PackSettings
from nearfield.core.curation.pack import mixing

LARGE, SMALL = tiny.documents(200), tiny.documents(20, 1)


@pytest.fixture
def inputs(write):
    return write("large.jsonl", LARGE), write("small.jsonl", SMALL)


@pytest.fixture
def sizes(own_ids):
    """Of both inputs, and of the longest document."""
    each = [[len(own_ids(text)) for text in texts.values()] for texts in (LARGE, SMALL)]
    return sum(each[0]), sum(each[1]), max(map(max, each))


def tokens_by(packed, key):
    counts = Counter()
    for row in packed.rows():
        counts[key(row)] += len(row["ids"])
    return counts


def test_weights_hold_and_nothing_repeats_early(pack, inputs, sizes, small_parts):
    packed = pack(*inputs, "--weights", "1,3", "--tokens", "8k")
    found, names = tokens_by(packed, lambda row: row["source"]), packed.names()
    assert found == pytest.approx({"large.jsonl": 2000, "small.jsonl": 6000}, abs=sizes[2])
    small = [name for name in names if name in SMALL]
    passes = [small[start : start + 20] for start in range(0, len(small), 20)]
    assert len(passes) > 2 and passes[0] != passes[1]
    assert all(len(set(one)) == len(one) for one in (*passes, [n for n in names if n in LARGE]))
    assert packed.summary["by_source"]["small.jsonl"] == {
        "documents": len(small),
        "tokens": found["small.jsonl"],
        "passes": found["small.jsonl"] / sizes[1],
    }
    places = [place for place, name in enumerate(names) if name in LARGE]
    assert np.mean(places) / len(names) == pytest.approx(0.5, abs=0.15)


def test_with_no_budget_the_mix_ends_before_a_repeat(pack, inputs, sizes):
    found = tokens_by(pack(*inputs, "--weights", "small.jsonl=1,*=2"), lambda row: row["source"])
    assert found["small.jsonl"] == sizes[1]
    assert found["large.jsonl"] == pytest.approx(2 * sizes[1], abs=sizes[2])


def test_a_temperature_favours_the_small(pack, inputs, sizes):
    packed = pack(*inputs, "--temperature", 2, "--tokens", 50_000)
    share = sizes[1] ** 0.5 / (sizes[0] ** 0.5 + sizes[1] ** 0.5)
    found = tokens_by(packed, lambda row: row["source"])
    assert found["small.jsonl"] == pytest.approx(50_000 * share, abs=sizes[2])


def test_a_fields_values_are_mixed_by_name(pack, attempt, write, sizes, small_parts):
    values = dict(zip(LARGE, ["en", "a, b", 7, None, "fr"] * 40, strict=True))
    records = [{"id": n, "text": text, "meta": {"kind": values[n]}} for n, text in LARGE.items()]
    words = write("a.jsonl", records), "--tokens", 6000, "--mix-by"
    packed = pack(*words, "meta.kind", "--weights", "en=3,a, b=2,null=0,*=1")
    found = tokens_by(packed, lambda row: values[row["document_id"]])
    shares = [found["en"], found["a, b"], found[7] + found["fr"]]
    assert shares == pytest.approx([3000, 2000, 1000], abs=sizes[2]) and None not in found
    assert packed.summary["by_value"]["7"]["tokens"] == found[7]
    assert packed.summary["by_source"]["a.jsonl"]["tokens"] == found.total()
    attempt(*words, "meta.kind", "--weights", "en=1").refused("'7'", "*=0")
    attempt(*words, "meta.kind", "--weights", "eng=1,*=1").refused("'eng'", "'en'")
    attempt(*words, "kind").refused("No record has a value")


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--weights", "1,2,3"], "3 numbers for 2 inputs"),
        (["--weights", "0,0"], "weights are 0"),
        (["--weights", "1,-1"], "such as 3,1"),
        (["--weights", "1,1", "--temperature", "2"], "not both"),
        (["--weights", "1,1", "--mix-by", "id"], "en=3,de=1"),
        (["--tokens", "lots"], "10B"),
        (["--tokens", "2"], "less than a document"),
        (["--tokens", "900T"], "at most"),
    ],
)
def test_a_mix_that_cannot_be_is_refused(flags, words, attempt, inputs):
    attempt(*inputs, *flags).refused(words)


def test_a_file_may_have_numbers_lists_and_mappings():
    for tokens in ("10B", "1e10", "10_000m", "10,000,000,000", 10**10, 1e10):
        assert PackSettings(tokenizer="t", tokens=tokens).budget == 10**10
    assert PackSettings(tokenizer="t", weights=[3, 1e-5]).given_weights == [3, 1e-5]
    named = PackSettings(tokenizer="t", weights={"a=b, c": 3, 7: 0.5, True: 1})
    assert named.given_weights == {"a=b, c": 3, "7": 0.5, "true": 1}


@given(
    st.lists(st.tuples(st.lists(st.integers(1, 99), min_size=1), st.integers(0, 999)), min_size=1)
)
def test_each_group_and_their_sum_end_within_a_document(groups):
    lengths = np.array([length for own, _ in groups for length in own])
    members = np.split(np.arange(len(lengths)), np.cumsum([len(own) for own, _ in groups])[:-1])
    wanted = np.array([quota for _, quota in groups])
    drawn = mixing.draws(members, lengths, wanted)
    for order in (mixing.ascending(drawn), mixing.interleaved(drawn, np.random.default_rng(0))):
        times = np.bincount(order, minlength=len(lengths))
        assert abs(times @ lengths - wanted.sum()) <= lengths.max()
        for own, quota in zip(members, wanted, strict=True):
            assert abs(times[own] @ lengths[own] - quota) < lengths[own].max()
            assert np.ptp(times[own]) <= 1
