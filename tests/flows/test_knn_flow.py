"""The whole flow, on a real Prefect server."""

import gzip
import json
import re
import shutil
from itertools import islice

import numpy as np
import oracle
import pyarrow.parquet as pq
import pytest
import tiny
from sentence_transformers import SentenceTransformer
from servers import summary_attached_to
from transformers import AutoTokenizer

from nearfield.core.embed import shards
from nearfield.core.retrieval import KnnSettings
from nearfield.core.retrieval.maps import exact_method
from nearfield.storage import InputError, open_result


def test_the_map_equals_one_made_plainly(knn, corpus, tmp_path, model, tokenizer):
    outcome = knn(corpus, tmp_path / "map", "--k", 5)
    own = AutoTokenizer.from_pretrained(tokenizer)
    chunks = [
        (name, ids[start : start + 16])
        for name, text in tiny.documents(20).items()
        for ids in [own(text)["input_ids"]]
        for start in range(0, len(ids), 16)
    ]
    texts = [own.decode(ids) for _, ids in chunks]
    result = open_result(tmp_path / "map")
    assert [
        (result.chunk(n).document_id, result.tokens(n).tolist()) for n in range(len(result))
    ] == (chunks)
    assert [result.chunk(n).text for n in range(len(result))] == texts
    expected = oracle.unit(SentenceTransformer(str(model), device="cpu").encode(texts))
    np.testing.assert_allclose(oracle.all_vectors(result), expected, atol=5e-4)
    oracle.assert_exact_result(result)

    summary = outcome.json
    counts = [summary[key] for key in ("documents", "chunks", "embedded", "empty_slots", "recall")]
    assert counts == [20, len(chunks), len(set(texts)), 0, 1.0]
    assert {"chunk", "embed", "search", "merge"} <= set(summary["seconds"])
    assert re.search(r"embed: 100%, [\d,]+ of [\d,]+ texts, [\d,]+/s", outcome.err)


def test_the_run_and_its_summary_are_on_the_server(knn, corpus, tmp_path):
    from prefect.client.orchestration import get_client

    from nearfield.flows import prefect_server

    outcome = knn(corpus, tmp_path / "map")
    run_id = re.search(r"http://127.0.0.1:\d+/v2/\S+/([0-9a-f-]{36})", outcome.err)[1]
    assert "nearfield server password" in outcome.err
    with prefect_server(), get_client(sync_client=True) as client:
        assert client.read_flow_run(run_id).state.is_completed()
    assert f"| Chunks | {outcome.json['chunks']} |" in summary_attached_to(outcome)


def test_the_flow_runs_from_python(corpus, tmp_path, model, tokenizer):
    from nearfield import flows

    settings = KnnSettings(model=str(model), tokenizer=str(tokenizer), k=3, stride=48)
    with flows.prefect_server():
        summary = flows.knn([str(corpus)], tmp_path / "map", settings)
    assert open_result(summary.out).neighbors.shape == (summary.chunks, 3)


def test_any_number_of_shards_gives_the_same_map(knn, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_MAX_PIECE_TEXTS", 4)
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(6, words=(10, 25)))
    summaries = [knn(corpus, tmp_path / str(n), "--shards", n).json for n in (1, 3, 1000)]
    assert summaries[0]["chunks"] < 1000
    assert len({summary["snapshot"] for summary in summaries}) == 1
    oracle.assert_same_map(open_result(tmp_path / "1"), open_result(tmp_path / "1000"))


def test_many_pieces_in_one_shard(knn, tmp_path, monkeypatch):
    monkeypatch.setitem(exact_method.PIECE_OPERATIONS, "cpu", 1)
    monkeypatch.setattr(shards, "_MAX_PIECE_TEXTS", 256)
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(300))
    assert knn(corpus, tmp_path / "map").json["chunks"] > 1024
    oracle.assert_exact_result(open_result(tmp_path / "map"))


def test_each_distinct_text_is_embedded_once(knn, tmp_path):
    text = tiny.documents(1, words=(60, 60))["doc-0-0"]
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", {"a": text, "none": "", "b": text})
    first, again = (knn(corpus, tmp_path / "map", "--k", 1).json for _ in range(2))
    half = first["chunks"] // 2
    assert (first["documents"], first["empty_documents"], first["embedded"]) == (3, 1, half)
    assert open_result(tmp_path / "map").neighbors[:half, 0].tolist() == list(range(half, 2 * half))
    assert (again["embedded"], again["snapshot"]) == (0, first["snapshot"])


@pytest.mark.parametrize("words", [1, 60])
def test_one_document_has_no_neighbours(knn, cli, tmp_path, words):
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(1, words=(words, words)))
    summary = knn(corpus, tmp_path / "map").json
    assert summary["empty_slots"] == 16 * summary["chunks"]
    assert (open_result(tmp_path / "map").neighbors == -1).all()
    assert cli("show", tmp_path / "map", 0, "--json").json["neighbors"] == []


def test_keep_same_document_excludes_only_the_chunk(knn, corpus, tmp_path):
    chunks = np.arange(knn(corpus, tmp_path / "map", "--keep-same-document").json["chunks"])
    oracle.assert_exact_result(open_result(tmp_path / "map"), chunks, chunks)


def test_sentencepiece_with_a_prefix(knn, corpus, tmp_path, model):
    flags = ["--tokenizer", tiny.sentencepiece_model(tmp_path), "--append-eod", "--prefix", "a b "]
    assert knn(corpus, tmp_path / "map", *flags).code == 0
    result = open_result(tmp_path / "map")
    assert result.tokens(len(result) - 1)[-1] == 2
    expected = SentenceTransformer(str(model), device="cpu").encode(["a b " + result.chunk(0).text])
    np.testing.assert_allclose(result.vectors([0]), oracle.unit(expected), atol=5e-4)


class TestDatabase:
    @pytest.fixture
    def texts(self, index, tmp_path):
        stored = tiny.documents(15, seed=1)
        stored["twin"] = stored["doc-1-3"]
        # One document under another id, and another document under one of the database's ids.
        queries = {"renamed": stored["doc-1-3"], "doc-1-4": tiny.documents(1)["doc-0-0"]}
        tiny.write_corpus(tmp_path / "queries.jsonl", queries)
        summary = index(tiny.write_corpus(tmp_path / "db.jsonl", stored), tmp_path / "db").json
        assert summary["documents"] == 16
        assert not open_result(tmp_path / "db").has_map
        return queries, stored

    @pytest.fixture
    def build(self, knn, texts, tmp_path):
        database = ["--database", tmp_path / "db"]
        return lambda *flags: knn(tmp_path / "queries.jsonl", tmp_path / "map", *database, *flags)

    def test_a_document_in_both_is_excluded(self, build, texts, tmp_path):
        assert build().json["recall"] == 1
        result = open_result(tmp_path / "map")
        sides = zip((result, result.database), texts, strict=True)
        groups = [[own[name] for name in oracle.document_ids(side)] for side, own in sides]
        oracle.assert_exact_result(result, *groups)

    def test_keep_same_document_excludes_the_same_chunk(self, build, tmp_path):
        assert build("--keep-same-document").code == 0
        result = open_result(tmp_path / "map")
        groups = [[s.chunk(n).text for n in range(len(s))] for s in (result, result.database)]
        oracle.assert_exact_result(result, *groups)

    def test_another_model_is_refused(self, build, tmp_path):
        build("--model", tiny.sentence_model(tmp_path, seed=1)).refused("different models")

    def test_the_map_keeps_its_snapshot_of_a_moved_database(self, build, index, cli, tmp_path):
        assert build().code == 0
        before = cli("show", tmp_path / "map", 0).out
        other = tiny.write_corpus(tmp_path / "other.jsonl", tiny.documents(16, seed=5))
        assert index(other, tmp_path / "db", "--allow-shrink").code == 0
        assert index(other, tmp_path / "unrelated").code == 0
        shutil.move(tmp_path / "db", tmp_path / "moved")
        cli("show", tmp_path / "map", 0).refused("--database")
        assert cli("show", tmp_path / "map", 0, "--database", tmp_path / "moved").out == before
        with pytest.raises(InputError, match="snapshot"):
            open_result(tmp_path / "map", database=tmp_path / "unrelated").neighbors_of(0)


def test_real_text_with_the_default_model(cli, shared_data, tmp_path):
    with gzip.open(shared_data / "text" / "peps.jsonl.gz") as lines:
        rows = [json.loads(line) for line in islice(lines, 3)]
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", {row["id"]: row["text"] for row in rows})
    assert cli("knn", corpus, "--out", tmp_path / "map", "--json").json["recall"] == 1
    result = open_result(tmp_path / "map")
    published = np.load(shared_data / "text" / "peps-minilm.npz")["vectors"][: len(result)]
    cosines = (oracle.unit(published) * oracle.unit(oracle.all_vectors(result))).sum(axis=1)
    assert np.quantile(cosines, 0.02) > 0.9997  # a few published texts hold half a character
    oracle.assert_exact_result(result)


def test_skipped_records_are_listed_and_counted(knn, corpus, tmp_path):
    good = corpus.read_text()
    corpus.write_text(good + "{broken\n" + good.splitlines()[0])
    summary = knn(corpus, tmp_path / "map", "--on-error", "skip").json
    assert (summary["documents"], summary["skipped"]) == (20, 2)
    assert pq.read_table(summary["skipped_file"])["line"].to_pylist() == [21, 22]
    corpus.write_text(good)
    assert knn(corpus, tmp_path / "map", "--on-error", "skip").json["skipped"] == 0
    assert not (tmp_path / "map" / "skipped.parquet").exists()
