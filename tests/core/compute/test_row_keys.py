import numpy as np
import pytest
import xxhash

from nearfield.core.compute import row_keys
from nearfield.storage.hashing import vector_keys
from nearfield.storage.ragged import Ragged


@pytest.fixture(autouse=True, params=["exported", "hidden"])
def c_function(request, monkeypatch):
    if request.param == "hidden":
        monkeypatch.setattr(row_keys, "_exported", None)


@pytest.mark.parametrize("sizes", [[], [0], [*range(300), 1024, 5000]])
def test_rows_get_the_digests_of_xxhash(sizes):
    rng = np.random.default_rng(0)
    rows = [rng.bytes(size) for size in sizes]
    found = row_keys.row_keys(Ragged.of_lengths(np.frombuffer(b"".join(rows), np.uint8), sizes))
    assert found.tolist() == list(map(xxhash.xxh3_128_digest, rows))


def test_vectors_get_the_keys_that_are_stored():
    vectors = np.random.default_rng(0).normal(size=(50, 96)).astype(np.float16)[::2, :40]
    np.testing.assert_array_equal(row_keys.matrix_keys(vectors), vector_keys(vectors), strict=True)
