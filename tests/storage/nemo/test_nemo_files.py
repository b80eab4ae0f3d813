"""NeMo's formats, against the files that it wrote and against its own builders and readers."""

import json
import shutil
import struct
from contextlib import suppress
from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfield.storage import InputError
from nearfield.storage.corpus.chunks import Vocabulary
from nearfield.storage.nemo.dataset_writer import Padding, dataset_writer
from nearfield.storage.nemo.datasets import PaddedDataset, open_dataset
from nearfield.storage.nemo.knn_map import KnnMap, join_maps, write_map


@pytest.fixture
def given_files(shared_data):
    return shared_data / "nemo", json.loads((shared_data / "nemo" / "expected.json").read_text())


def write(prefix, documents, size=100, padding=None):
    with dataset_writer(prefix, Vocabulary(size, size - 1, ""), padding) as add:
        for document in documents:
            add(document)
    return prefix


def same_bytes(one, other):
    return all(
        one.with_suffix(end).read_bytes() == other.with_suffix(end).read_bytes()
        for end in (".bin", ".idx")
    )


def test_the_given_retrieval_datasets(given_files, tmp_path):
    folder, expected = given_files
    for name, facts in expected["retrieval"].items():
        dataset = open_dataset(folder / name)
        documents = [dataset.document(n).tolist() for n in range(dataset.documents)]
        assert (documents, dataset.pad) == (facts["source_documents"], facts["pad_id"])
        assert dataset.documents_of(np.arange(len(dataset))).tolist() == facts["chunk_to_document"]
        for chunk, tokens in facts["chunks"].items():
            assert dataset.chunks(np.array(int(chunk)), True).tolist() == tokens["default"]
            assert dataset.chunks(np.array(int(chunk))).tolist() == tokens["no_continuation"]
        if facts["written_by"] == "1.23.0":
            padding = Padding(facts["chunk_size"], facts["stride"], facts["retrieval_db"])
            vocabulary = Vocabulary(facts["vocab_size"], facts["pad_id"], "")
            with dataset_writer(tmp_path / name, vocabulary, padding) as add:
                for document in documents:
                    add([document])
            assert same_bytes(tmp_path / name, folder / name), name


def test_the_given_plain_datasets(given_files, tmp_path):
    folder, expected = given_files
    for name, facts in expected["mmap"].items():
        dataset, documents = open_dataset(folder / f"{name}.idx"), facts["source_documents"]
        assert [dataset.document(n).tolist() for n in range(dataset.documents)] == [
            [token for sentence in document for token in sentence] for document in documents
        ]
        size = 65_499 if facts["dtype"] == "uint16" else 65_500
        assert same_bytes(write(tmp_path / name, documents, size), folder / name)


def test_the_given_maps(given_files, tmp_path):
    folder, expected = given_files
    for name, facts in expected["knn"].items():
        found = KnnMap(folder / name)
        assert (found.rows.tolist(), found.start) == (
            facts["rows"],
            facts.get("chunk_start_id") or 0,
        )
    for name, shards in (("knn_merged.save", "012"), ("knn_merged_tail.save", "12")):
        join_maps(tmp_path / name, [KnnMap(folder / f"knn_shard{n}.save") for n in shards], {})
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


DOCUMENTS = st.lists(
    st.lists(st.lists(st.integers(0, 98), max_size=20), min_size=1, max_size=3),
    min_size=1,
    max_size=6,
)
PADDINGS = st.builds(Padding, st.sampled_from([4, 8]), st.sampled_from([1, 2, 4]), st.booleans())


@settings(max_examples=60)
@given(DOCUMENTS, st.sampled_from([100, 70_000]), st.none() | PADDINGS)
def test_random_datasets_equal_nemos(nemo, tmp_path_factory, documents, size, padding):
    folder, dtype = tmp_path_factory.mktemp("random"), np.uint16 if size == 100 else np.int32
    theirs = str(folder / "theirs")
    if padding:
        shape = padding.chunk_size, size - 1, padding.is_database, dtype, padding.stride
        builder = nemo.MMapRetrievalIndexedDatasetBuilder(f"{theirs}.bin", *shape)
    else:
        builder = nemo.MMapIndexedDatasetBuilder(f"{theirs}.bin", dtype)
    for document in documents:
        for sentence in document:
            builder.add_item(torch.IntTensor(sentence))
        builder.end_document()
    builder.finalize(f"{theirs}.idx")
    assert same_bytes(write(folder / "ours", documents, size, padding), folder / "theirs")
    if padding:
        ours, reader = open_dataset(theirs), nemo.MMapRetrievalIndexedDataset(str(folder / "ours"))
        expected = [reader.get_chunk(n).tolist() for n in range(reader.chunks)]
        assert ours.chunks(np.arange(len(ours)), continued=True).tolist() == expected


@settings(max_examples=30)
@given(st.integers(0, 9), st.integers(1, 5), st.integers(0, 1 << 40))
def test_random_maps_equal_nemos(nemo, tmp_path_factory, count, k, start):
    folder = tmp_path_factory.mktemp("random")
    rows = np.random.default_rng(start).integers(-1, 1 << 40, (count, k))
    with nemo.KNNIndex.writer(folder / "theirs", k, start) as writer:
        writer.write(rows)
    write_map(folder / "ours", k, range(start, start + count), [rows[:2], rows[2:]], {})
    assert (folder / "ours").read_bytes() == (folder / "theirs").read_bytes()
    found = KnnMap(folder / "theirs")
    assert (found.start, found.rows.tolist()) == (start, rows.tolist())


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Without side files, as NeMo would have left them."""
    folder, documents = tmp_path_factory.mktemp("samples"), [[[1, 2, 3]], [[4] * 8, [5]]]
    write(folder / "padded", documents, padding=Padding(4, 2, True))
    write(folder / "plain", documents)
    write_map(folder / "map.idx", 3, range(2, 5), [np.arange(9).reshape(3, 3)], {})
    for path in folder.glob("*.nearfield.*"):
        path.unlink()
    return folder


def read_everything(path):
    if path.stem == "map":
        return KnnMap(path).rows.tolist()
    dataset = open_dataset(path)
    if isinstance(dataset, PaddedDataset):
        dataset.chunks(np.arange(len(dataset)), continued=True)
    return [dataset.document(number).tolist() for number in range(dataset.documents)]


@pytest.mark.parametrize("name", ["padded.idx", "padded.bin", "plain.idx", "plain.bin", "map.idx"])
def test_a_file_cut_anywhere_is_refused(samples, tmp_path, name):
    path = shutil.copytree(samples, tmp_path / "copy") / name
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        if name != "map.idx" or length != len(content) - 8:  # that is the length of an old map
            with pytest.raises(InputError, match=name):
                read_everything(path)


@settings(max_examples=600)
@given(
    st.sampled_from(["padded.idx", "plain.idx", "map.idx"]),
    st.integers(0, 200),
    st.binary(min_size=1, max_size=8)
    | st.sampled_from([0, 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]).map(
        lambda n: struct.pack("<Q", n)
    ),
)
def test_a_spoilt_file_is_named_or_gives_the_same_tokens(samples, name, place, patch):
    path = samples / name
    content, expected = path.read_bytes(), read_everything(path)
    place %= len(content)
    path.write_bytes((content[:place] + patch + content[place + len(patch) :])[: len(content)])
    try:
        found = read_everything(path)
    except InputError as error:
        assert path.stem in str(error)
    else:
        if name == "map.idx":  # nothing guards its ids, so they must be those in the file
            assert path.read_bytes().endswith(np.array(found, "<i8").tobytes())
            assert sum(map(len, found)) >= 9
        elif name == "plain.idx":  # nor where a plain document ends
            assert list(chain(*found)) == list(chain(*expected))
        else:
            assert found == expected
    finally:
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "unguarded"), [("padded.idx", 0), ("plain.idx", 1), ("map.idx", 80)]
)
def test_how_many_spoilt_bytes_go_unnoticed(samples, tmp_path, name, unguarded):
    """Only a boundary between plain documents, and a map's first row and ids, can."""
    path = shutil.copytree(samples, tmp_path / "copy") / name
    content, unnoticed = path.read_bytes(), 0
    for place, byte in enumerate(content):
        path.write_bytes(content[:place] + bytes([byte ^ 1]) + content[place + 1 :])
        with suppress(InputError):
            read_everything(path)
            unnoticed += 1
    assert unnoticed == unguarded


def test_a_foreign_file_is_named_for_what_it_is(samples):
    with pytest.raises(InputError, match="it is a KNN map"):
        open_dataset(samples / "map")
    with pytest.raises(InputError, match="not a KNN map: it is the index of a plain"):
        KnnMap(samples / "plain.idx")


def test_a_side_file_catches_what_the_format_cannot(tmp_path):
    write_map(tmp_path / "map", 3, range(3), [np.zeros((3, 3))], {})
    (tmp_path / "map").write_bytes((tmp_path / "map").read_bytes()[:-8])
    write(tmp_path / "data", [[[1, 2]]])
    (tmp_path / "data.bin").write_bytes(bytes(4))
    for read in (lambda: KnnMap(tmp_path / "map"), lambda: open_dataset(tmp_path / "data")):
        with pytest.raises(InputError, match=r"not the file that .*nearfield.json describes"):
            read()
