"""Random histories of edits, each step compared with a build from scratch."""

import shutil
from itertools import count

import numpy as np
import oracle
import pytest
import tiny
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from nearfield.storage import open_result

# Few texts, so that copies and returning texts are common.
TEXTS = st.sampled_from(["", *tiny.documents(12, seed=9, words=(3, 40)).values()])
PLACES = st.integers(0, 1000)
EDITS = st.tuples(
    st.sampled_from(["add", "replace", "append", "remove", "rename", "move", "swap ids"]),
    PLACES,
    PLACES,
    TEXTS,
)
RULES = [[], ["--keep-same-document"], ["--max-similarity", 0.97]]


def edit(documents, name, kind, one, other, text):
    """`documents` are [id, text] pairs."""
    one, other = one % len(documents), other % len(documents)
    if kind == "add":
        documents.insert(one, [name, text])
    elif kind in ("replace", "append"):
        documents[one][1] = (documents[one][1] + " " if kind == "append" else "") + text
    elif kind == "remove" and len(documents) > 3:
        del documents[one]
    elif kind == "rename":
        documents[one][0] = name
    elif kind == "move":
        documents.insert(other, documents.pop(one))
    elif kind == "swap ids":
        documents[one][0], documents[other][0] = documents[other][0], documents[one][0]


@pytest.mark.usefixtures("direct")
def test_an_updated_map_equals_one_built_from_scratch(knn, cli, tmp_path):
    names, repaired = map("added-{}".format, count()), []
    corpus, out, fresh = tmp_path / "corpus", tmp_path / "map", tmp_path / "fresh"
    corpus.mkdir()

    class History(RuleBasedStateMachine):
        @initialize(k=st.sampled_from([1, 4, 40]), rules=st.sampled_from(RULES))
        def start(self, k, rules):
            shutil.rmtree(out, ignore_errors=True)
            self.documents = [list(pair) for pair in tiny.documents(10, words=(5, 50)).items()]
            self.flags = ["--k", k, "--allow-shrink", *rules]
            self.known = set()
            self.update([], 5, False)

        @rule(edits=st.lists(EDITS, min_size=1, max_size=4), split=PLACES, collect=st.booleans())
        def update(self, edits, split, collect):
            for change in edits:
                edit(self.documents, next(names), *change)
            split %= len(self.documents)
            tiny.write_corpus(corpus / "a.jsonl", dict(self.documents[:split]))
            tiny.write_corpus(corpus / "b.jsonl", dict(self.documents[split:]))
            summary = knn(corpus, out, *self.flags).json
            repaired.append(0 < summary["reused_rows"] < summary["chunks"])
            self.check(summary)
            if collect:
                assert cli("gc", out, "--keep", 1).code == 0
                self.known = self.current

        def check(self, summary):
            result = open_result(out)
            self.current = {result.chunk(n).text for n in range(len(result))}
            assert summary["embedded"] <= len(self.current - self.known)
            self.known |= self.current
            groups = np.arange(len(result)) if RULES[1][0] in self.flags else None
            scores = oracle.result_cosines(result, groups, groups)
            if RULES[2][0] in self.flags:
                copies = np.where(scores > RULES[2][1], scores, -np.inf).max(axis=1)
                np.testing.assert_allclose(result.map_piece.copy_scores, copies, atol=1e-5)
                scores[scores > RULES[2][1]] = -np.inf
            oracle.assert_exact(result.neighbors, result.scores, scores)
            shutil.rmtree(fresh, ignore_errors=True)
            assert knn(corpus, fresh, *self.flags).code == 0
            oracle.assert_equivalent(result, open_result(fresh))

    run_state_machine_as_test(History, settings=settings(max_examples=10, stateful_step_count=8))
    assert sum(repaired) > 15
