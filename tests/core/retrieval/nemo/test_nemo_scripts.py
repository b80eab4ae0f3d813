"""`nemo build-index`, `build-knn-map`, `exam` and `audit`, and each fault of NeMo's scripts."""

import multiprocessing
import shutil
import threading
import time
from types import SimpleNamespace

import faiss
import numpy as np
import oracle
import pytest
import tiny
from sentence_transformers import SentenceTransformer
from test_nemo_preprocess import RETRO
from transformers import AutoTokenizer

from nearfield.cli.main import main
from nearfield.core.embed.encoder import Encoder
from nearfield.storage.nemo.datasets import open_dataset
from nearfield.storage.nemo.knn_map import KnnMap, write_map

EVERY_LIST = ["--nprobe", 1000]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, tokenizer, model):
    """`db` and `train` of one corpus, `other` that shares a document, and the true cosines."""
    folder = tmp_path_factory.mktemp("nemo")
    named = ["--tokenizer-library", "huggingface", "--tokenizer-type", str(tokenizer)]
    texts = {"repeats": " ".join(tiny.WORDS[:3] * 200)} | tiny.documents(90)
    other = tiny.documents(3, seed=1) | {"shared": texts["doc-0-5"]}
    for name, own in (("db", texts), ("train", texts), ("other", other)):
        flags = ["--input", tiny.write_corpus(folder / "c.jsonl", own), *named, *RETRO]
        flags += ["--output-prefix", folder / name, *["--retrieval-db"] * (name == "db")]
        assert main(["nemo", "preprocess", *map(str, flags)]) == 0
    dataset, own = (
        open_dataset(folder / "db_text_document"),
        AutoTokenizer.from_pretrained(tokenizer),
    )
    ids = np.arange(len(dataset))
    chunks = [own.decode(row[row != dataset.pad].tolist()) for row in dataset.chunks(ids)]
    vectors = SentenceTransformer(str(model), device="cpu").encode(chunks)
    documents, all_pad = dataset.documents_of(ids), np.array([not text for text in chunks])
    scores = oracle.cosines(vectors, vectors, documents, documents)
    scores[:, all_pad] = -np.inf
    assert all_pad.any()
    return SimpleNamespace(**locals())


@pytest.fixture
def run(cli, prepared, model, tmp_path, monkeypatch):
    """Runs in a folder with the datasets, and with `index` once that is built."""
    for path in prepared.folder.iterdir():
        shutil.copy(path, tmp_path / path.name.replace("_text_document", ""))
    monkeypatch.chdir(tmp_path)
    encoder = ["--sentence_transformer_model", model, "--devices", "cpu"]

    def script(name, *defaults):
        defaults = [*prepared.named, *defaults]
        return lambda *flags: cli("nemo", name, *tiny.merged(defaults, flags), "--json")

    data = ["--input_data_prefix", "train", "--input_retrieval_prefix", "db", "--knn_index", "map"]
    index = script("build-index", *encoder, "--input_file", "db", "--output_file", "index")
    files = ["--input_file", "train", "--faiss_index", "index", "--output_file", "map"]
    knn_map = script("build-knn-map", *encoder, *files, "--K_neighbors", 4)
    return SimpleNamespace(
        index=index, map=knn_map, exam=script("exam", *data), audit=script("audit", *data)
    )


def recall(prepared, path="map"):
    """Against `SentenceTransformer.encode`, so ties are within the rounding to float16."""
    rows = KnnMap(path).rows
    found = oracle.scores_of(prepared.scores, rows)
    assert np.isfinite(found).all(), "an empty slot, the own document or an all-pad chunk"
    return (found >= oracle.best(prepared.scores, rows.shape[1])[:, -1:] - 5e-4).mean()


def shards(script, count, *flags, only=None):
    for shard in range(count) if only is None else only:
        stage = ["--stage", 1, "--shard_id", shard, "--total_shards", count]
        assert script(*stage, "--output_file", f"part_{shard}", *flags).code == 0


def drop_side_files(folder, pattern):
    for path in folder.glob(f"{pattern}.nearfield.*"):
        path.unlink()


def test_a_small_corpus_in_one_go(run, prepared, nemo):
    """Faults: under 14,400 chunks; no --stage; a filled margin; a flag ignored on `train`."""
    built = run.index().json
    assert built["vectors"] == len(prepared.chunks) == faiss.read_index("index").ntotal
    assert built["embedded"] == len(set(prepared.chunks))
    summary = run.map("--remove_duplicate", *EVERY_LIST).json
    assert (summary["embedded"], summary["empty_slots"]) == (0, 0)
    assert recall(prepared) > 0.99
    reader = nemo.KNNIndex("map")
    assert reader.knn_map.tolist() == KnnMap("map").rows.tolist()


def test_without_the_flag_a_chunk_finds_itself(run, prepared):
    assert run.index("--no_pq").code == run.map("--K_neighbors", 1).code == 0
    found = [prepared.chunks[n] for n in KnnMap("map").rows[~prepared.all_pad, 0]]
    assert np.mean(np.array(found) == np.array(prepared.chunks)[~prepared.all_pad]) > 0.98


@pytest.mark.parametrize("factory", [None, "PCA16,IVF8,SQ8", "IVF8,PQ8x4fs", "HNSW8", "IDMap,Flat"])
def test_stages_give_the_same_map(run, prepared, tmp_path, factory):
    """Faults: stage 2 without a GPU; a merge that swallows its own output."""
    kind = ["--faiss_factory", factory] if factory else []
    assert (
        run.index(*kind).code == run.map("--remove_duplicate", "--output_file", "whole").code == 0
    )
    assert run.index(*kind, "--stage", 0, "--output_file", "part_learned").json["vectors"] == 0
    learned = ["--learned_index", "part_learned"]
    shards(run.index, 3, *learned)
    merge = ["--stage", 2, "--shard_index_input", "part_", "--devices", "0,1"]
    for _ in range(2):
        merged = run.index(*merge, *learned, "--output_file", "part_index").json
        assert merged["vectors"] == len(prepared.chunks)
    for path in list(tmp_path.glob("part_*")):
        path.rename(path.name.replace("part_index", "index").replace("part_", "old_"))
    shards(run.map, 4, "--remove_duplicate")
    for _ in range(2):
        assert run.map(*merge, "--output_file", "part_map").json["rows"] == len(prepared.chunks)
    assert recall(prepared, "part_map") == pytest.approx(recall(prepared, "whole"), abs=0.02)


def test_more_shards_than_chunks(run):
    small = ["--input_file", "other"]
    count = len(open_dataset("other")) + 2
    assert run.index(*small, "--stage", 0, "--output_file", "learned").code == 0
    shards(run.index, count, *small, "--learned_index", "learned")
    merge = [*small, "--stage", 2, "--shard_index_input", "part_"]
    assert run.index(*merge, "--learned_index", "learned").json["vectors"] == count - 2
    shards(run.map, count, *small)
    assert run.map(*merge).json["rows"] == count - 2


@pytest.mark.parametrize("side_files", [True, False])
@pytest.mark.parametrize("only", [[0, 1], [1, 2], [0, 2]])
def test_a_missing_shard(run, cli, tmp_path, only, side_files):
    assert run.index().code == run.index("--stage", 0, "--output_file", "learned").code == 0
    for script, flags in ((run.index, ["--learned_index", "learned"]), (run.map, [])):
        shards(script, 3, *flags, only=only)
        drop_side_files(tmp_path, "none" if side_files else "part_*")
        merge = ["--stage", 2, "--shard_index_input", "part_", "--output_file", "merged", *flags]
        script(*merge).refused("is missing")
    cli("nemo", "build-knn-map", *merge).refused("is missing" if side_files else "--total_shards")
    assert not (tmp_path / "merged").exists()


def test_shards_of_different_runs(run):
    assert run.index().code == 0
    shards(run.map, 2, only=[0])
    shards(run.map, 2, "--remove_duplicate", only=[1])
    run.map("--stage", 2, "--shard_index_input", "part_").refused("--remove_duplicate")


@pytest.mark.parametrize(
    "flags",
    [
        ["--shard_id", -1, "--stage", 1, "--total_shards", 2],
        ["--shard_id", 2, "--stage", 1, "--total_shards", 2],
        ["--shard_id", 0],
        ["--devices", "cuda:64"],
        ["--stage", 3],
        ["--tokenizer-library", "tabular"],
        ["--sentence_transformer_model", "./absent"],
    ],
    ids=str,
)
def test_bad_flags(run, flags):
    run.index(*flags).refused(flags[0])
    assert run.index().code == 0
    run.map(*flags).refused(flags[0])


def test_nprobe_reaches_a_wrapped_index(run, prepared):
    assert run.index("--faiss_factory", "OPQ4,IVF32,Flat").code == 0
    reached = []
    for probes in (1, 32):
        assert run.map("--remove_duplicate", "--nprobe", probes).code == 0
        reached.append(recall(prepared))
    assert reached[0] < 0.9 and reached[1] > 0.99


def test_an_empty_index_or_a_shard_is_refused(run, tmp_path):
    assert run.index("--stage", 0).code == 0
    run.map().refused("is empty")
    shards(run.index, 2, "--learned_index", "index", only=[0])
    run.map("--faiss_index", "part_0").refused("is one shard")
    assert not (tmp_path / "map").exists()


def test_side_files_are_checked(run, model, tmp_path):
    assert run.index().code == run.map().code == 0
    run.map("--sentence_transformer_model", tiny.sentence_model(tmp_path, 1)).refused(
        "another model"
    )
    run.map("--tokenizer-type", model).refused("another tokenizer")
    run.exam("--input_data_prefix", "other").refused("not built with")


def test_percent(run, prepared):
    assert run.index("--percent", 0.5).json["vectors"] == (prepared.documents < 45).sum()
    assert run.map("--remove_dup").json["embedded"] > 0
    found = prepared.documents[KnnMap("map").rows]
    assert found.max() == 44 and (found != prepared.documents[:, None]).all()


def test_another_corpus_that_shares_a_document(run, prepared, tmp_path):
    assert run.index().code == run.map("--input_file", "other", "--remove_duplicate").code == 0
    other, rows = open_dataset("other"), KnnMap("map").rows
    assert 6 not in prepared.documents[rows[other.first_chunks[-1] :]]
    assert run.map("--input_file", "other").code == 0
    assert prepared.documents[KnnMap("map").rows[other.first_chunks[-1], 0]] == 6
    drop_side_files(tmp_path, "index")
    run.map("--input_file", "other", "--remove_duplicate").refused("cannot be honoured")


def test_an_index_that_nemo_built_is_given_unscaled_queries(run, prepared):
    index = faiss.index_factory(32, "IVF4,Flat")
    index.train(prepared.vectors)
    index.add(prepared.vectors)
    faiss.write_index(index, "index")
    assert run.map("--remove_duplicate").json["empty_slots"] == 0
    distances = ((prepared.vectors[:, None] - prepared.vectors) ** 2).sum(axis=2)
    nearness = np.where(np.isfinite(prepared.scores), -distances, -np.inf)
    found = oracle.scores_of(nearness, KnnMap("map").rows)
    np.testing.assert_allclose(found, oracle.best(nearness, 4), atol=0.02)


def test_two_encoder_processes(run):
    assert run.index("--output_file", "one").code == run.index("--devices", "cpu,cpu").code == 0
    one, two = (np.load(f"{name}.nearfield.embeddings.npy") for name in ("one", "index"))
    np.testing.assert_allclose(one, two, atol=5e-4)


def test_an_encoder_that_dies_or_fails_ends_the_run(run, tmp_path, monkeypatch):
    before = set(multiprocessing.active_children())

    def kill_the_first():
        deadline = time.monotonic() + 60
        while not (new := set(multiprocessing.active_children()) - before):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        new.pop().kill()

    threading.Thread(target=kill_the_first).start()
    outcome = run.index("--devices", "cpu,cpu")
    assert (outcome.code, "process died" in outcome.err) == (1, True)

    def fail(self, parts, advance):
        raise RuntimeError("CUDA error: unspecified launch failure")

    assert run.index("--output_file", "loads-the-model").code == 0
    monkeypatch.setattr(Encoder, "encode_each", fail)
    outcome = run.index()
    assert (outcome.code, "launch failure" in outcome.err) == (1, True)
    assert not list(tmp_path.glob("*index*"))


def test_exam(run, prepared):
    assert run.index().code == run.map("--remove_duplicate").code == 0
    [shown] = run.exam("--chunk_ids", 80, "--neighbors", 2).json["chunks"]
    assert shown["text"] == prepared.chunks[80]
    for neighbor, expected in zip(shown["neighbors"], KnnMap("map").rows[80, :2], strict=True):
        assert neighbor["text"].startswith(prepared.chunks[expected])
    run.exam("--chunk_ids", -1).refused("outside the map")


def test_audit_counts_planted_faults(run, prepared, model, tmp_path):
    rows = np.argsort(-prepared.scores, axis=1)[:-7, :4]
    rows[0], rows[1, :3], rows[2, :2], rows[3, 0] = (
        -1,
        [4, 5, 6],
        [-2, 10**9],
        prepared.all_pad.argmax(),
    )
    rows[10:200, 2:] = np.argsort(-prepared.scores, axis=1)[10:200, 150:152]
    write_map(tmp_path / "map", 4, range(len(rows)), [rows], {})
    found = run.audit().json
    counts = [
        "empty_slots",
        "same_document",
        "out_of_range",
        "all_pad",
        "uncovered_chunks",
        "recall",
    ]
    assert [found[name] for name in counts] == [4, 3, 2, 1, 7, None]
    real = np.flatnonzero(~prepared.all_pad[:-7])
    assert found["shares"]["empty_slots"] == 1 / len(real)
    expected = oracle.recall(np.where(rows < 10**9, rows, -1)[real], prepared.scores[real])
    assert run.index().code == 0
    for flags in ([], ["--faiss_index", "index"]):
        measured = run.audit("--sentence_transformer_model", model, *flags).json["recall"]
        assert measured == pytest.approx(expected, abs=0.02)
