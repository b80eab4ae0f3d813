"""Sequences of one length, and the dataset that reads them."""

import pickle

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler

from nearfield.core.curation import PackedDataset
from nearfield.core.curation.pack import fitting
from nearfield.storage.errors import DamagedError, InputError

TEXTS = tiny.documents(150, words=(2, 150))


@pytest.fixture
def source(write):
    return write("corpus.jsonl", TEXTS)


def test_only_longer_documents_are_cut(pack, source, own_ids, megatron):
    packed = pack(source, "--sequence-length", 100)
    expected, rows = {name: own_ids(text) for name, text in TEXTS.items()}, packed.rows()
    assert packed.documents() == expected
    assert len(rows) == sum(-(-len(ids) // 100) for ids in expected.values())
    assert all(row["start"] // 100 == (row["stop"] - 1) // 100 for row in rows)
    assert packed.summary["cut_documents"] == sum(len(ids) > 100 for ids in expected.values()) > 9
    tokens, real = packed.tokens(), sum(map(len, expected.values()))
    assert packed.summary["padding"] == pytest.approx(1 - real / len(tokens))
    dataset = megatron.IndexedDataset(packed.summary["train"])
    assert np.array_equal(dataset[:], tokens.reshape(packed.summary["sequences"], 100))


def fitted(lengths, size, in_order):
    rng = None if in_order else np.random.default_rng(0)
    return fitting.best_fit(np.arange(len(lengths)), np.int32(lengths), size, rng)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=80), st.integers(2, 130), st.booleans())
def test_every_token_has_one_place(lengths, size, in_order):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_WINDOW", 16)
        layout = fitted(lengths, size, in_order)
    places, tokens = [], []
    for document, offset, length, start in zip(*layout[:4], strict=True):
        assert start // size == (start + length - 1) // size
        assert offset % size == 0 and length == min(size, lengths[document] - offset)
        places += range(start, start + length)
        tokens += [(document, offset + n) for n in range(length)]
    assert tokens == [(one, n) for one, length in enumerate(lengths) for n in range(length)]
    assert len(set(places)) == len(places)
    assert {place // size for place in places} == set(range(layout.size // size))


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("median, spread", [(200, 0.3), (600, 1.1)], ids=["chats", "pages"])
def test_padding_is_under_a_hundredth(median, spread, in_order):
    lengths = np.random.default_rng(0).lognormal(np.log(median), spread, 9000).astype(np.int32) + 1
    layout = fitted(lengths, 2048, in_order)
    assert lengths.sum() / layout.size > 0.99
    order = layout.documents[np.argsort(layout.starts)]
    assert abs(np.corrcoef(layout.starts, layout.lengths)[0, 1]) < 0.1
    if in_order:
        assert np.isin(np.diff(order), (0, 1)).mean() > 0.2
        assert (np.maximum.accumulate(order) - order).max() <= 256


@pytest.mark.parametrize("flags", [["--sequence-length", 64], []])
def test_a_sample_has_its_borders(flags, pack, source):
    packed = pack(source, *flags)
    dataset, rows = PackedDataset(packed.folder, sequence_length=64), packed.rows()
    pad = dataset.pad_id
    expected = [(pad, pad, False, False, -1, 0)] * (64 * len(dataset))
    for number, row in enumerate(rows):
        for n, token in enumerate(row["ids"]):
            label, place = row["ids"][n + 1 : n + 2], row["start"] + n
            border = number, min(n, place % 64)
            expected[place] = token, (label or [pad])[0], True, bool(label), *border
    names = "tokens", "labels", "tokens_mask", "loss_mask", "document_ids", "position_ids"
    found = [torch.cat([sample[name] for sample in dataset]).tolist() for name in names]
    assert list(zip(*found, strict=True)) == expected


def test_any_token_leads_to_its_origin(pack, source, monkeypatch):
    monkeypatch.setattr("nearfield.storage.packed.files._GROUP_ROWS", 50)
    packed = pack(source, "--sequence-length", 200)
    dataset, rows = PackedDataset(packed.folder), packed.rows()
    owners = {place: row for row in rows for place in range(row["start"], row.pop("stop"))}
    asked = {row["start"] + step for row in rows[1:] for step in (-1, 0)} | {200 * len(dataset) - 1}
    assert asked - owners.keys()
    for place in asked:
        found, row = dataset.origin(place), owners.get(place)
        assert (found and (found["document_id"], found["line"])) == (
            row and (row["document_id"], list(TEXTS).index(row["document_id"]) + 1)
        )


def test_ranks_and_workers_share_out_the_sequences(pack, source):
    packed = pack(source, "--sequence-length", 64)
    dataset, seen = pickle.loads(pickle.dumps(PackedDataset(packed.folder))), set()
    for rank in range(2):
        sampler = DistributedSampler(dataset, 2, rank)
        for batch in DataLoader(dataset, 16, sampler=sampler, num_workers=1):
            seen |= set(map(tuple, batch["tokens"].tolist()))
    assert seen == set(map(tuple, packed.tokens().reshape(-1, 64).tolist()))


def test_the_dataset_refuses_what_it_cannot_serve(pack, source):
    folder = pack(source, "--sequence-length", 64).folder
    with pytest.raises(InputError, match="sequences of 64"):
        PackedDataset(folder, sequence_length=32)
    with pytest.raises(InputError, match="--validation"):
        PackedDataset(folder, "validation")
    sent = pickle.dumps(PackedDataset(folder))
    pack(source, "--sequence-length", 64, "--seed", 1)
    with pytest.raises(InputError, match="packed again"):
        pickle.loads(sent)
    (folder / "train.bin").write_bytes((folder / "train.bin").read_bytes()[:-128])
    with pytest.raises(DamagedError):
        PackedDataset(folder)
