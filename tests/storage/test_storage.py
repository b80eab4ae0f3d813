from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearfield.core.retrieval.key_index import KeyIndex
from nearfield.core.retrieval.search.shards import map_piece, merge_shards, write_shard
from nearfield.storage import InputError, NearfieldError
from nearfield.storage.arrays import Stacked
from nearfield.storage.folder.job_records import RECORD_FILES
from nearfield.storage.folder.ownership import writing_to
from nearfield.storage.folder.pieces import Piece, drafting
from nearfield.storage.hashing import KEY

keys = st.lists(st.sampled_from([b"\0", b"\1", b"\3", b"\xff"]), min_size=4, max_size=4).map(
    lambda parts: b"\0\0\0".join(parts) + b"\0\0\0"
)


@given(st.lists(st.lists(keys, max_size=20), max_size=8))
def test_key_index_behaves_as_a_dict(batches):
    index, plain, count = KeyIndex(), {}, 0
    for batch in batches:
        array = np.frombuffer(b"".join(batch), KEY)
        assert index.find(array).tolist() == [plain.get(key, -1) for key in batch]
        new = [plain.setdefault(key, n) == n for n, key in enumerate(batch, count)]
        assert index.add(array, count + np.arange(len(batch))).tolist() == new
        count += len(batch)


def test_keys_that_share_a_code_stay_apart():
    index, halves = KeyIndex(), np.array([[9, 0], [0, 3], [6, 1], [0, 3], [9, 0], [3, 2]])
    same_code = halves.view(KEY)[:, 0]
    assert index.add(same_code[:5], np.arange(5)).tolist() == [True, True, True, False, False]
    assert index.find(same_code).tolist() == [0, 1, 2, 1, 0, -1]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=6), st.integers(0, 99))
def test_stacked_arrays_read_as_one(lengths, seed):
    whole = np.arange(sum(lengths) * 2).reshape(-1, 2)
    stacked = Stacked(lengths, np.split(whole, np.cumsum(lengths)[:-1]).__getitem__)
    rows = np.random.default_rng(seed).permutation(len(whole))
    assert stacked.shape == whole.shape
    np.testing.assert_array_equal(stacked[rows], whole[rows])
    np.testing.assert_array_equal(stacked[1:4], whole[1:4])


def test_a_failed_draft_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="full"), drafting(tmp_path) as draft:
        draft.save(values=np.arange(3))
        raise OSError("full")
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


@pytest.mark.parametrize("file", ["values.npy", "piece.json"])
def test_a_damaged_piece_is_not_done(tmp_path, file):
    with drafting(tmp_path) as draft:
        draft.save(values=np.arange(3))
        path = draft.commit("kind/name", rows=3).path
    assert Piece(tmp_path, "kind/name").is_done()
    (path / file).write_bytes((path / file).read_bytes().replace(b"3", b"2", 1))
    assert not Piece(tmp_path, "kind/name").is_done()
    assert not path.exists()


IDS = np.arange(20).reshape(10, 2)


def merge(root, ranges):
    shards = [
        write_shard(root, run, start, [ids, ids.astype(np.float32), ids[:, 0], ids[:, 1]])
        for run, start, stop in ranges
        for ids in [np.arange(2 * start, 2 * stop).reshape(-1, 2)]
    ]
    return merge_shards(root, "run", shards, len(IDS), lambda rows: None, {})


def test_shards_merge_in_any_order(tmp_path):
    merged = merge(tmp_path, [("run", 4, 10), ("run", 0, 1), ("run", 1, 4)])
    np.testing.assert_array_equal(np.load(merged.path / "neighbors.npy"), IDS)
    np.testing.assert_array_equal(np.load(merged.path / "scores.npy"), IDS)


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ([("run", 2, 10)], "gap from row 0 to 1"),
        ([("run", 0, 3), ("run", 5, 10)], "gap from row 3 to 4"),
        ([("run", 0, 9)], "gap from row 9 to 9"),
        ([], "gap from row 0 to 9"),
        ([("run", 0, 6), ("run", 5, 10)], "overlaps"),
        ([("run", 0, 11)], "hold 11 rows"),
        ([("run", 0, 5), ("other", 5, 10)], "another run"),
    ],
)
def test_merge_refuses_a_wrong_cover(tmp_path, ranges, message):
    with pytest.raises(NearfieldError, match=message):
        merge(tmp_path, ranges)
    assert not map_piece(tmp_path, "run").path.exists()


@pytest.mark.parametrize("record", RECORD_FILES, ids=lambda record: record.holds)
def test_no_job_writes_over_a_newer_format_or_another_jobs_folder(record, tmp_path):
    with writing_to(tmp_path, record):
        replace(record, version=record.version + 1).write(tmp_path / record.name, {})
    for job in RECORD_FILES:
        cause = "Upgrade Nearfield" if job == record else "Upgrade Nearfield|another job's"
        with pytest.raises(InputError, match=cause), writing_to(tmp_path, job):
            pass
