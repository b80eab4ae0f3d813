"""Mixes: shares, passes, and NeMo's `input_cfg`."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
import tiny
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from spoken import all_cuts, write_lines

from nearfield.core.speech import PlanSampler, measures
from nearfield.core.speech.mixing import apportion
from nearfield.core.speech.planner import Planner
from nearfield.core.speech.rules import Rules
from nearfield.storage.speech.plan import Epoch


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(60, 300), st.floats(1, 3)), min_size=1, max_size=4),
    st.sampled_from([(60, None), (None, 7)]),
    st.integers(1, 4),
    st.booleans(),
)
def test_shares_hold_and_no_step_repeats_too_soon(sources, budget, ranks, has_tokens):
    sizes, weights = map(np.array, zip(*sources, strict=True))
    rng, edges = np.random.default_rng(sizes), np.cumsum([0, *sizes])
    durations, total = rng.uniform(0.5, 20, edges[-1]), 400
    tokens = rng.integers(0, 50, edges[-1]) if has_tokens and budget[0] else None
    mix = np.column_stack([edges[:-1], edges[1:], apportion(weights, total)])
    rules = Rules(*budget, ranks, max_tokens=None if tokens is None else 200)
    planner, uses = Planner(durations, rules, tokens, mix), np.zeros(edges[-1], int)
    for number in range(4):
        epoch = planner.epoch(number)
        assert len(epoch.edges) - 1 == planner.steps * ranks
        assert not measures.broken_promises(durations, epoch, rules, planner.steps, tokens, mix)
        assert (
            np.abs(np.histogram(epoch.order, edges)[0] - total * weights / sum(weights)) < 1
        ).all()
        for start, stop in pairwise(epoch.edges[::ranks]):
            np.add.at(uses, epoch.order[start:stop], 1)
            assert all(np.ptp(uses[first:end]) <= 1 for first, end in pairwise(edges))
    again = Planner(durations, rules, tokens, mix).epoch(3)
    assert np.array_equal(again.order, epoch.order)


def test_a_source_is_spread_through_the_epoch_at_little_cost():
    durations = np.random.default_rng(0).uniform(1, 20, 41_000)
    mix = np.array([[0, 40_000, 30_000], [40_000, 41_000, 3_500]])
    epoch = Planner(durations, Rules(300, None, 2), mix=mix).epoch(1)
    shares = [(part >= 40_000).mean() for part in np.array_split(epoch.order, 8)]
    assert min(shares) > 0.07 and max(shares) < 0.14
    assert measures.padding(durations, epoch) < 0.05


def test_an_epoch_with_far_more_audio_than_the_trials_takes_more_steps():
    durations, mix = np.full(100, 5.0), np.array([[0, 100, 40]])
    planner = Planner(durations, Rules(10, None), mix=mix)
    planner.steps = 15
    assert np.diff(planner.epoch(0).edges).tolist() == [2] * 20


def test_the_checks_of_a_mix_can_fail():
    mix, epoch = np.array([[0, 2, 1], [2, 4, 1]]), Epoch(np.array([0, 1]), np.array([0, 2]))
    assert "share" in measures.broken_promises(np.ones(4), epoch, Rules(9, None), 1, None, mix)[0]
    assert measures.repeats_too_soon(np.array([1, 1, 2, 0]), mix)
    assert not measures.repeats_too_soon(np.array([5, 4, 1, 0]), mix)


@pytest.mark.usefixtures("direct")
class TestCommand:
    @pytest.fixture
    def corpora(self, tmp_path):
        counts = {"a": 60, "b": 20, "c": 10}
        return [tiny.speech_corpus(tmp_path / name, count) for name, count in counts.items()]

    def test_weights(self, batches, cli, corpora, tmp_path):
        summary = batches(*corpora[:2], "--weights", "1,3", "--epochs", 3).json
        a, b = summary["sources"]
        assert (a["name"], a["epoch_utterances"], b["passes"]) == ("a/manifest.json", 20, 3)
        rows = pq.read_table(tmp_path / "plan/plan.parquet").to_pylist()
        uses = Counter((row["source"], row["id"]) for row in rows)
        assert Counter(uses.values()) == {1: 60, 9: 20} and len({one for _, one in uses}) == 80
        seconds = sum(row["duration"] for row in rows if row["source"] == b["name"])
        assert b["epoch_hours"] == pytest.approx(seconds / 3 / 3600)
        assert "3 passes" in (tmp_path / "plan/report.html").read_text()
        for cuts in PlanSampler(tmp_path / "plan", cuts=True):
            assert len(set(cuts.ids)) == len(cuts)
            assert all(
                f"/{cut.mix_source[0]}/clips" in cut.recording.sources[0].source for cut in cuts
            )
        traced = cli("trace", tmp_path / "plan", "--step", summary["steps"], "--json").json
        first = [
            (row["source"], row["id"]) for row in rows if (row["epoch"], row["step"]) == (1, 0)
        ]
        assert [(one["source"], one["id"]) for one in traced["utterances"]] == first

    def test_temperature(self, batches, corpora):
        sources = batches(*corpora, "--temperature", 0.5, "--epoch-utterances", 200).json["sources"]
        weights = np.sqrt([source["hours"] for source in sources])
        counts = [source["epoch_utterances"] for source in sources]
        assert counts == pytest.approx(200 * weights / weights.sum(), abs=1) and sum(counts) == 200

    def test_input_cfg(self, batches, corpora, tmp_path):
        def corpus(folder, **more):
            return {"type": "nemo", "manifest_filepath": f"{folder}/manifest.json", **more}

        inner = [corpus("b", weight=9, tags={"task": "x", "n": 1}), corpus("c", weight=1, name="C")]
        (tmp_path / "inner.yaml").write_text(yaml.dump(inner))
        group = {"type": "group", "weight": 2, "tags": {"task": "ast"}, "input_cfg": "inner.yaml"}
        config = {"input_cfg": [corpus("a", weight=1), group], "reweight_temperature": [1, 0.5]}
        (path := tmp_path / "mix.yaml").write_text(yaml.dump({"train_ds": config | {"shuffle": 1}}))
        outcome = batches(path)
        assert "'shuffle'" in outcome.err and "'shuffle'" in outcome.json["warnings"][0]
        assert "shuffle" in (tmp_path / "plan/report.html").read_text()
        counts = {one["name"]: one["epoch_utterances"] for one in outcome.json["sources"]}
        assert counts == {"a/manifest.json": 30, "b/manifest.json": 45, "C": 15}
        tags = {
            (cut.mix_source[0], cut.custom.get("task"), cut.custom.get("n"))
            for cut in all_cuts(tmp_path).values()
        }
        assert tags == {("a", None, None), ("b", "ast", 1), ("C", "ast", None)}

    @pytest.mark.parametrize(
        ("items", "words"),
        [
            ([{"type": "txt"}], "'txt' is not one of"),
            ([{"type": "nemo"}], "None must be a path"),
            ([{"type": "nemo", "manifest_filepath": "${root}/m.json"}], "written out in full"),
            ([{"type": "nemo", "weight": 1}, {"type": "nemo"}], "or to none"),
            ([{"type": "nemo", "weight": -1}], "positive number"),
            ([{"type": "nemo", "tags": {"duration": 1}}], "tags must"),
            ([{"type": "group", "input_cfg": "mix.yaml"}], "contain themselves"),
            ({"epochs": 1}, "list of sources"),
        ],
    )
    def test_a_faulty_input_cfg(self, batches, tmp_path, items, words):
        batches(write_lines(tmp_path / "mix.yaml", [items])).refused("mix.yaml", words)

    def test_bad_settings(self, batches, corpora):
        batches(*corpora, "--weights", "1,2").refused("2 numbers for 3")
        batches(*corpora, "--weights", "1,0,1").refused("above 0")
        batches(*corpora, "--weights", "1,1,1", "--temperature", 1).refused("not both")
        batches(*corpora, "--weights", "1,1,1e-9").refused("c/manifest.json", "none of an epoch")
        batches(*corpora, "--temperature", 1, "--min-duration", 0.95).refused("source 'c/")
        batches(corpora[0], "--epoch-utterances", 5).refused("needs --weights")
