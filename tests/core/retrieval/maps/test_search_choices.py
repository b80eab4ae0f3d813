"""`--search auto`, `--max-similarity`, `--memory` and `--dry-run`."""

import re
import sys

import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.retrieval.maps import exact_method
from nearfield.core.search.choice import Workload, choose_automatically
from nearfield.storage import open_result
from nearfield.storage.corpus.side_pieces import check_piece

pytestmark = pytest.mark.usefixtures("direct")
MINILM_OPERATIONS = 1.4e9


@pytest.mark.parametrize(
    ("chunks", "operations", "device", "method"),
    [
        (60_000, MINILM_OPERATIONS, "cpu", "exact"),
        (400_000, MINILM_OPERATIONS, "cpu", "exact"),
        (600_000, MINILM_OPERATIONS, "cpu", "clustered"),
        (600_000, 8 * MINILM_OPERATIONS, "cpu", "exact"),
        (4_000_000, MINILM_OPERATIONS, "cuda:0", "exact"),
        (40_000_000, MINILM_OPERATIONS, "cuda:0", "clustered"),
        (60_000, 0, "cpu", "exact"),
        (400_000, 0, "cpu", "clustered"),
    ],
)
def test_auto_weighs_the_search_against_the_embedding(chunks, operations, device, method):
    assert (
        choose_automatically(Workload(chunks, chunks, 384, chunks * operations), device)[0]
        == method
    )


@pytest.fixture
def costly(monkeypatch, tmp_path):
    """A corpus that counts as too large for exact search."""
    monkeypatch.setitem(exact_method.PIECE_OPERATIONS, "cpu", 1e6)
    monkeypatch.setattr("nearfield.core.search.choice._EXACT_SHARE", 0.01)
    return tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(100))


def test_auto_speaks_before_embedding_and_keeps_its_choice(knn, costly, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nearfield.core.embed.shards.embed_shard", interrupt)
        outcome = knn(costly, tmp_path / "map")
    assert re.search(r"Search will be clustered: .* of the embedding on cpu", outcome.err)
    monkeypatch.setitem(exact_method.PIECE_OPERATIONS, "cpu", 1e12)
    assert knn(costly, tmp_path / "map").json["search"] == "clustered"
    assert knn(costly, tmp_path / "fresh").json["search"] == "exact"


def test_without_faiss(knn, costly, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert knn(costly, tmp_path / "map").json["search"] == "clustered"
    knn(costly, tmp_path / "map", "--search", "faiss").refused("[cpu]")
    cli("export", tmp_path / "map", "--format", "faiss", "--to", tmp_path / "x").refused("[cpu]")


@pytest.mark.parametrize("method", ["exact", "clustered", "faiss"])
def test_max_similarity_keeps_near_copies_out(neighbors, cli, tmp_path, method):
    vectors, groups = tiny.topical_vectors(2000)
    vectors[500:510] = vectors[:10] + 0.01
    vectors[700:704] = vectors[20:24]
    assert neighbors(vectors, groups, "--search", method, "--max-similarity", 0.98).json
    result = open_result(tmp_path / "map")
    scores = oracle.result_cosines(result, groups, groups)
    scores[scores > 0.98] = -np.inf
    oracle.assert_well_formed(result.neighbors, result.scores, scores)
    assert oracle.recall(result.neighbors, scores) >= (1 if method == "exact" else 0.95)
    copies = check_piece(result.path, result.manifest).figures["near_copies"]
    pairs = [(pair["document"], pair["other"], pair["chunks"]) for pair in copies["pairs"]]
    assert pairs == [("0", "50", 10), ("2", "70", 4)]
    assert cli("verify", tmp_path / "map").code == 0


@pytest.mark.parametrize("flags", [[], ["--max-similarity", 0.9999]])
def test_the_report_lists_the_documents_that_share_most(knn, tmp_path, flags):
    texts = tiny.documents(5, words=(200, 200))
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", texts | {"mirror": texts["doc-0-3"]})
    assert knn(corpus, tmp_path / "map", *flags).code == 0
    section = (tmp_path / "map" / "report.html").read_text().partition("Its copies are in")[2]
    assert re.findall(r"<td>(.*?)</td>", section)[:2] == ["doc-0-3", "mirror"]


def test_memory_makes_pieces_smaller(neighbors, tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(5000, 1024)).astype(np.float16)
    least = re.search(r"at least (\d+MiB)", neighbors(vectors, None, "--memory", "1MB").err)[1]
    narrow = neighbors(vectors[:, :8], None, "--memory", "1MB").err
    assert int(least[:-3]) > 16 + int(re.search(r"at least (\d+)MiB", narrow)[1])
    rows, search = [], exact_method.ExactMethod.top_k
    monkeypatch.setattr(
        exact_method.ExactMethod, "top_k", lambda *a: rows.append(len(a[2])) or search(*a)
    )
    assert neighbors(vectors, None, "--memory", least, out="small").code == 0
    assert max(rows) * 1024 * 4 <= 9 << 20
    assert neighbors(vectors, None).code == 0
    oracle.assert_same_map(open_result(tmp_path / "small"), open_result(tmp_path / "map"))


def test_a_dry_run_is_near_the_real_one_and_writes_nothing(knn, tmp_path, monkeypatch):
    monkeypatch.setattr("nearfield.core.corpus.sample._READ_CHARACTERS", 60_000)
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(800))
    estimate = knn(corpus, tmp_path / "map", "--dry-run").json
    assert not (tmp_path / "map").exists()
    real = knn(corpus, tmp_path / "map").json
    disk = sum(path.stat().st_size for path in (tmp_path / "map").rglob("*") if path.is_file())
    assert estimate["chunks"] == pytest.approx(real["chunks"], rel=0.15)
    assert disk < estimate["disk_bytes"] < 2 * disk
    assert estimate["search"] == real["search"]
    assert set(estimate["seconds"]) == {"chunk", "embed", "search"}


def test_a_dry_run_of_vectors(neighbors):
    assert neighbors(*tiny.topical_vectors(700), "--dry-run").json["chunks"] == 700
