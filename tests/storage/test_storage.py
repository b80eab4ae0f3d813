import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearfield.core.compute.key_index import KeyIndex
from nearfield.storage.arrays import Stacked
from nearfield.storage.folder.pieces import drafting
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
