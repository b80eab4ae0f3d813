"""Running a job again on a changed corpus, or with changed settings."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.embed import vector_store
from nearfield.core.retrieval.chunk import chunking
from nearfield.core.retrieval.maps import exact_method
from nearfield.core.retrieval.update import repair_plan
from nearfield.core.search.cpu import backend as cpu_backend
from nearfield.storage import open_result
from nearfield.storage.folder import pieces


@pytest.fixture
def texts():
    return tiny.documents(100)


@pytest.fixture
def update(knn, tmp_path):
    return lambda texts, *flags: knn(
        tiny.write_corpus(tmp_path / "c.jsonl", texts), tmp_path / "map", *flags
    )


@pytest.fixture
def tokenised(monkeypatch):
    seen, chunk = [], chunking.Chunker.chunk_packed
    monkeypatch.setattr(
        chunking.Chunker, "chunk_packed", lambda s, t: seen.extend(t.strings()) or chunk(s, t)
    )
    return seen


def chunk_texts(folder):
    result = open_result(folder)
    return set(result.corpus.texts(np.arange(len(result))))


def test_the_real_flow_pays_only_for_the_change(update, texts, tokenised, tmp_path, monkeypatch):
    assert update(texts, "--k", 3).json["changes"] is None
    before = chunk_texts(tmp_path / "map")
    new = tiny.documents(2, seed=1) | {"doc-0-7": texts["doc-0-7"] + " and more"}
    del texts["doc-0-3"]
    pairs, search = [], cpu_backend.search_exact

    def counted(join, queries, *rest):
        pairs.append(len(queries) * len(join.targets))
        return search(join, queries, *rest)

    monkeypatch.setattr(cpu_backend, "search_exact", counted)
    tokenised.clear()
    summary = update(dict(reversed((texts | new).items())), "--k", 3).json
    assert sorted(tokenised) == sorted(new.values())
    assert summary["embedded"] == len(chunk_texts(tmp_path / "map") - before)
    assert summary["changes"] == {"added": 2, "changed": 1, "removed": 1, "reused": 98}
    assert 0 < sum(pairs) < 0.15 * summary["chunks"] ** 2
    assert 0.9 * summary["chunks"] < summary["reused_rows"] < summary["chunks"]
    report = (tmp_path / "map" / "report.html").read_text()
    assert "2 added, 1 changed, 1 removed, 98 reused" in report
    oracle.assert_exact_result(open_result(tmp_path / "map"))


def test_a_run_with_nothing_to_do_loads_no_model(knn, cli, corpus, tmp_path, tiny_flags):
    first = knn(corpus, tmp_path / "map").json
    assert cli("gc", tmp_path / "map", "--keep", 1).code == 0
    arguments = list(map(str, ["knn", corpus, "--out", tmp_path / "map", "--json", *tiny_flags]))
    program = (
        f"import sys; from nearfield.cli.main import main; main({arguments});"
        "sys.exit('transformers' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True)
    again = json.loads(done.stdout)
    assert (again["snapshot"], again["reused_rows"]) == (first["snapshot"], first["chunks"])


@pytest.mark.usefixtures("direct")
class TestDirectly:
    def test_documents_without_ids_move_between_files(self, knn, texts, tokenised, tmp_path):
        lines = [json.dumps({"text": text}) + "\n" for text in texts.values()]
        (folder := tmp_path / "corpus").mkdir()
        for first, second in ((lines[:50], lines[50:]), (lines[70:], lines[69::-1])):
            tokenised.clear()
            (folder / "a.jsonl").write_text("".join(first))
            (folder / "b.jsonl").write_text("".join(second))
            summary = knn(folder, tmp_path / "map").json
        assert (tokenised, summary["embedded"], summary["changes"]["reused"]) == ([], 0, 100)
        assert summary["reused_rows"] == summary["chunks"]
        oracle.assert_exact_result(open_result(tmp_path / "map"))

    @pytest.mark.parametrize("method", ["exact", "clustered"])
    def test_a_file_is_checked_at_most_once(self, update, texts, tmp_path, monkeypatch, method):
        assert update(texts, "--search", method).code == 0
        read, checksum = [], pieces.file_checksum
        monkeypatch.setattr(pieces, "file_checksum", lambda p: read.append(p) or checksum(p))
        assert (update(texts, "--search", method).code, read) == (0, [])
        assert update(texts | tiny.documents(1, seed=1), "--search", method).code == 0
        assert len(read) == len(set(read))
        assert {"vectors.npy", "neighbors.npy"} <= {path.name for path in read}

    def test_a_file_with_the_same_size_and_date(self, knn, corpus, tmp_path):
        assert knn(corpus, tmp_path / "map").code == 0
        stat = corpus.stat()
        corpus.write_text(corpus.read_text().replace("a", "e", 1))
        os.utime(corpus, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        assert knn(corpus, tmp_path / "map").json["changes"]["changed"] == 1

    def test_a_setting_redoes_what_depends_on_it(self, update, texts, tokenised, tmp_path):
        model = ["--model", tiny.sentence_model(tmp_path, seed=1)]
        everything = update(texts, *model).json["embedded"]
        tokenised.clear()
        assert update(texts, *model, "--k", 3).json["embedded"] == 0
        assert open_result(tmp_path / "map").neighbors.shape[1] == 3
        assert update(texts).json["embedded"] == everything
        tiny.sentence_model(tmp_path, seed=2)
        assert update(texts, *model).json["embedded"] == everything
        assert not tokenised
        oracle.assert_exact_result(open_result(tmp_path / "map"))

    @pytest.mark.parametrize("emptied", [False, True])
    def test_a_mostly_vanished_input(self, update, texts, tmp_path, emptied):
        snapshot = update(texts).json["snapshot"]
        left = (dict.fromkeys(texts, "") if emptied else {}) | dict(list(texts.items())[:49])
        update(left).refused("51%", "--allow-shrink")
        update({}, "--allow-shrink").refused("empty")
        assert open_result(tmp_path / "map").snapshot == snapshot
        assert update(left, "--allow-shrink").json["snapshot"] != snapshot

    def test_half_may_go_without_the_flag(self, update, texts):
        assert update(texts).code == 0
        assert update(dict(list(texts.items())[:50])).json["changes"]["removed"] == 50

    def test_vectors_may_not_vanish_either(self, neighbors):
        vectors, groups = tiny.topical_vectors(100)
        assert neighbors(vectors, groups).code == 0
        neighbors(vectors[:40], groups[:40]).refused("60% of the vectors")

    @pytest.mark.parametrize("flags", [[], ["--keep-same-document"]])
    def test_a_changed_database(self, update, index, texts, tmp_path, flags):
        queries = tiny.documents(30, seed=1)
        flags = ["--database", tmp_path / "db", "--k", 3, *flags]
        for stored in (texts, dict(list(texts.items())[2:]) | {"copy": queries["doc-1-0"]}):
            assert index(tiny.write_corpus(tmp_path / "db.jsonl", stored), tmp_path / "db").json
            summary = update(queries, *flags).json
        assert summary["reused_rows"] > 0.8 * summary["chunks"]
        result = open_result(tmp_path / "map")
        groups = [
            [
                side.chunk(n).text if len(flags) > 4 else own[side.chunk(n).document_id]
                for n in range(len(side))
            ]
            for side, own in ((result, queries), (result.database, stored))
        ]
        oracle.assert_exact_result(result, *groups)

    def test_a_database_that_was_built_anew(self, update, index, texts, tmp_path):
        for seed in (1, 2):
            shutil.rmtree(tmp_path / "db", ignore_errors=True)
            stored = tiny.write_corpus(tmp_path / "db.jsonl", tiny.documents(20, seed))
            assert index(stored, tmp_path / "db").code == 0
            assert update(texts, "--database", tmp_path / "db").json["reused_rows"] == 0

    @pytest.mark.parametrize("added", [20, 1500])
    @pytest.mark.parametrize("method", ["exact", "clustered", "faiss"])
    def test_each_method_is_repaired(self, neighbors, tmp_path, monkeypatch, method, added):
        monkeypatch.setitem(exact_method.PIECE_OPERATIONS, "cpu", 2e7)
        vectors, groups = tiny.topical_vectors(3000 + added)
        flags = ["--search", method, "--recall", 0.9, "--shards", 2]
        assert neighbors(vectors[:3000], groups[:3000], *flags).code == 0
        trained = open_result(tmp_path / "map").map_piece.trained
        summary = neighbors(vectors[30:], groups[30:], *flags).json
        assert summary["reused_rows"] > 2300
        assert open_result(tmp_path / "map").map_piece.trained == trained
        assert oracle.true_recall(tmp_path / "map", groups[30:]) >= (
            1 if method == "exact" else 0.9
        )

    @pytest.mark.parametrize("method", ["clustered", "faiss"])
    def test_lists_that_have_drifted_are_trained_again(self, neighbors, tmp_path, method):
        # Tight topics need few probes. Vectors without topics then join them, and need many.
        rng = np.random.default_rng(0)
        tight = np.repeat(rng.normal(size=(30, 32)), 100, axis=0) + rng.normal(size=(3000, 32)) / 5
        vectors, groups = np.vstack([tight, rng.normal(size=(2500, 32))]), np.arange(5500)
        assert neighbors(tight, None, "--search", method).code == 0
        trained = open_result(tmp_path / "map").map_piece.trained
        outcome = neighbors(vectors, None, "--search", method)
        assert "Repairing" in outcome.err and "short of 0.95" in outcome.err
        assert open_result(tmp_path / "map").map_piece.trained != trained
        assert oracle.true_recall(tmp_path / "map", groups) >= 0.95

    def test_outgrown_lists_are_trained_again(self, neighbors, monkeypatch):
        monkeypatch.setattr(repair_plan, "_MAX_GROWTH", 1.2)
        vectors, _ = tiny.topical_vectors(2600)
        assert neighbors(vectors[:2000], None, "--search", "clustered").code == 0
        assert neighbors(vectors, None, "--search", "clustered").json["reused_rows"] == 0

    def test_a_hundred_updates_leave_few_pieces(self, update, cli, tmp_path, monkeypatch):
        monkeypatch.setattr("nearfield.core.job.compaction.COMPACT_ROWS", 100)
        monkeypatch.setattr(vector_store, "COMPACT_ROWS", 100)
        texts, seen = tiny.documents(5) | {"empty": ""}, set()
        for number in range(100):
            texts[f"new-{number % 80}"] = tiny.documents(1, number + 1, (10, 40)).popitem()[1]
            embedded = update(texts, "--k", 2, "--search", "exact").json["embedded"]
            current = chunk_texts(tmp_path / "map")
            assert embedded == len(current - seen)
            seen |= current
            assert len(open_result(tmp_path / "map").manifest.pieces) < 28
        assert cli("gc", tmp_path / "map", "--keep", 1).code == 0
        assert len(list((tmp_path / "map").glob("*/*/"))) < 30
        assert update(texts, "--k", 2, "--search", "exact").json["embedded"] == 0
        (tmp_path / "map").rename(tmp_path / "updated")
        assert update(texts, "--k", 2).code == 0
        oracle.assert_equivalent(open_result(tmp_path / "updated"), open_result(tmp_path / "map"))
