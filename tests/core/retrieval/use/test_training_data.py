"""`export --format nemo`, and `RetrievalDataset` over both kinds of files."""

import pickle
import runpy
import sys

import nemo_oracle
import numpy as np
import pytest
import tiny
import torch
from places import ROOT
from torch.utils.data import DataLoader, DistributedSampler

from nearfield.core.corpus import batches as corpus_reader
from nearfield.core.retrieval import RetrievalDataset
from nearfield.core.retrieval.chunk import new_documents, piece_writer
from nearfield.storage import InputError, open_result
from nearfield.storage.nemo.knn_map import write_map

pytestmark = pytest.mark.usefixtures("direct")
EXAMPLE = ROOT / "docs" / "examples" / "train.py"
PAD = 900  # the first id past the tiny tokenizer's


@pytest.fixture
def export(knn, cli, tmp_path, monkeypatch):
    """In many pieces, with empty documents and some that are a whole number of chunks."""
    monkeypatch.setattr(corpus_reader, "_BATCH_CHARACTERS", 1)
    monkeypatch.setattr(new_documents, "BATCH_CHARACTERS", 1)
    monkeypatch.setattr(piece_writer, "PIECE_BYTES", 150)

    def run(*flags):
        texts = {"empty": ""} | tiny.documents(25, words=(1, 12)) | {"last": ""}
        corpus = tiny.write_corpus(tmp_path / "c.jsonl", texts)
        assert knn(corpus, tmp_path / "map", "--chunk-size", 4, *flags).code == 0
        outcome = cli("export", tmp_path / "map", "--format", "nemo", "--to", tmp_path / "nemo")
        assert outcome.code == 0, outcome.err
        return open_result(tmp_path / "map"), [
            str(tmp_path / "nemo" / n) for n in ("train", "db", "knn.idx")
        ]

    return run


def padded(tokens, width):
    return [*tokens, *[PAD] * (width - len(tokens))]


def continued(result, chunk):
    """The chunk and the next of its document, for chunks that do not overlap."""
    following = chunk + 1 < len(result) and result.chunk(chunk + 1).document_id
    joined = following == result.chunk(chunk).document_id
    return result.tokens(chunk).tolist() + (result.tokens(chunk + 1).tolist() if joined else [])


@pytest.mark.parametrize("case", ["own", "short rows", "overlapping", "database"])
def test_nemo_reads_the_same_neighbours_from_an_export(export, index, nemo, cli, tmp_path, case):
    stored = tiny.write_corpus(tmp_path / "db.jsonl", tiny.documents(9, seed=1))
    assert index(stored, tmp_path / "db", "--chunk-size", 4, "--stride", 1).code == 0
    flags = {"short rows": ["--k", 200], "overlapping": ["--stride", 2]}.get(case, [])
    result, paths = export(*flags, *["--database", tmp_path / "db"] * (case == "database"))
    train, database = map(nemo.MMapRetrievalIndexedDataset, paths[:2])
    knn_map, owners = nemo.KNNIndex(paths[2]), np.array(result.corpus.chunk_documents)
    assert (knn_map.len, len(train)) == (train.chunks, 25)
    all_pad = 0
    for document in range(25):
        natives = np.flatnonzero(owners == document + 1)
        for place in range(0, len(train[document]), 4):
            chunk = train.get_chunk_id(document, place)
            row = knn_map.get_KNN_chunk_ids(chunk)
            if train.get_chunk(chunk)[0] == PAD:
                all_pad += 1
                assert (row == -1).all()
                continue
            native = natives[min(place // (2 if case == "overlapping" else 4), len(natives) - 1)]
            expected = [
                result.database.tokens(n).tolist() for n in result.neighbors[native] if n >= 0
            ]
            found = [database.get_chunk(n)[:4].tolist() for n in row if n >= 0]
            assert found == [padded(tokens, 4) for tokens in expected]
            if case != "overlapping":
                assert train.get_chunk(chunk).tolist() == padded(result.tokens(native).tolist(), 4)
    assert all_pad
    names = ["--input_data_prefix", "--input_retrieval_prefix", "--knn_index"]
    audit = cli(
        "nemo",
        "audit",
        *(word for pair in zip(names, paths, strict=True) for word in pair),
        "--json",
    ).json
    assert not any(audit[fault] for fault in ("same_document", "all_pad", "uncovered_chunks"))


@pytest.mark.parametrize("k", [3, 200])
def test_samples_of_a_native_result(export, k):
    result, _ = export("--k", k)
    samples = list(RetrievalDataset(result.path, 28))
    assert len(samples) == -(-len(result) // 7) and len(result.corpus.pieces) > 5
    whole = {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]}
    for chunk in range(len(result)):
        own, places = continued(result, chunk), slice(4 * chunk, 4 * chunk + 4)
        assert whole["tokens"][places].tolist() == padded(own[:4], 4)
        assert whole["labels"][places].tolist() == padded(own[1:5], 4)
        neighbors = [continued(result, n) if n >= 0 else [] for n in result.neighbors[chunk]]
        assert whole["retrieved_ids"][chunk].tolist() == [padded(one, 8) for one in neighbors]
    assert (whole["tokens"][4 * len(result) :] == PAD).all()
    masks = {"tokens": "tokens_mask", "labels": "loss_mask", "retrieved_ids": "retrieved_emb_mask"}
    for name, mask in masks.items():
        assert torch.equal(whole[mask], whole[name] != PAD)
    # A pad that is also a real token changes no mask.
    reused = RetrievalDataset(result, 28, pad_id=int(whole["tokens"][1]))[0]
    assert all(torch.equal(reused[mask], samples[0][mask]) for mask in masks.values())


def test_samples_of_nemos_files(export, nemo):
    result, paths = export("--k", 200)
    train, database = map(nemo.MMapRetrievalIndexedDataset, paths[:2])
    knn_map, dataset = (
        nemo.KNNIndex(paths[2]),
        RetrievalDataset.from_nemo(*paths, 12, neighbors=150),
    )
    for number in range(train.chunks // 3):
        chunks, sample = range(3 * number, 3 * number + 3), dataset[number]
        expected = nemo_oracle.retrieved(database, knn_map, chunks, 150, np.full(8, PAD))
        np.testing.assert_array_equal(sample["retrieved_ids"].flatten(0, 1), expected)
        np.testing.assert_array_equal(sample["retrieved_emb_mask"], sample["retrieved_ids"] != PAD)
        np.testing.assert_array_equal(
            sample["tokens"], np.hstack([train.get_chunk(n) for n in chunks])
        )

    def targets(samples):
        return [n for sample in samples for n in sample["labels"][sample["loss_mask"]].tolist()]

    assert targets(dataset) == targets(RetrievalDataset(result, 12))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_and_ranks_see_each_sample_once(export, start):
    result, paths = export()
    both = torch.utils.data.ConcatDataset(
        [RetrievalDataset(result, 8), RetrievalDataset.from_nemo(*paths, 8)]
    )
    assert len(pickle.dumps(both)) < 5000
    sampler = DistributedSampler(both, num_replicas=2, rank=1)
    loader = DataLoader(both, 3, sampler=sampler, num_workers=2, multiprocessing_context=start)
    found = torch.cat([batch["retrieved_ids"] for batch in loader])
    assert torch.equal(found, torch.stack([both[number]["retrieved_ids"] for number in sampler]))


def test_what_would_misalign_is_refused(export, tmp_path):
    result, (train, database, knn_map) = export()
    chunks = len(RetrievalDataset.from_nemo(train, database, knn_map, 4))
    write_map(tmp_path / "shard", 1, range(5), [np.zeros(5)], {})
    write_map(tmp_path / "wild", 1, range(chunks), [np.full(chunks, chunks)], {})
    for words, make in {
        "multiple of 4": lambda: RetrievalDataset(result, 6),
        "the map has 16": lambda: RetrievalDataset(result, 8, 17),
        "without --retrieval-db": lambda: RetrievalDataset.from_nemo(train, train, knn_map),
        "one shard": lambda: RetrievalDataset.from_nemo(train, database, tmp_path / "shard"),
        "Row 0": lambda: RetrievalDataset.from_nemo(train, database, tmp_path / "wild")[0],
        "must not overlap": lambda: RetrievalDataset(export("--stride", 2)[0]),
    }.items():
        with pytest.raises(InputError, match=words):
            make()


def test_the_example_learns(built, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(built)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] - 1
