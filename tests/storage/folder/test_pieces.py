import numpy as np
import pytest

from nearfield.storage.errors import DamagedError
from nearfield.storage.folder.contents import Array, Fact
from nearfield.storage.folder.pieces import Piece


class Counts(Piece):
    kind = "counts"
    values, rows = Array(), Fact[int]()


@pytest.fixture
def piece(tmp_path):
    return Counts.named(tmp_path, "name").write(values=np.arange(3), rows=3)


@pytest.mark.parametrize(("file", "done"), [("values.npy", True), ("piece.json", False)])
def test_asking_deletes_nothing_and_writing_mends(piece, file, done):
    path = piece.path / file
    path.write_bytes(path.read_bytes().replace(b"3", b"2", 1))
    spoilt = Counts(piece.root, piece.name)
    assert (spoilt.is_done(), spoilt.is_intact(), path.exists()) == (done, False, True)
    with pytest.raises(DamagedError, match=file):
        spoilt.check()
    mended = spoilt.write(values=np.arange(3), rows=3)
    assert (mended.is_intact(), mended.rows, mended.values.tolist()) == (True, 3, [0, 1, 2])


def test_a_piece_that_lacks_a_file_or_was_discarded_is_not_done(piece):
    (piece.path / "values.npy").unlink()
    assert not piece.is_done()
    piece.discard()
    assert Counts.stored(piece.root) == []
    assert not Counts(piece.root, piece.name).is_done()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({}, "rows"),
        ({"rows": 1, "row": 1}, "row"),
        ({"rows": 1, "value": np.zeros(1)}, "value.npy"),
    ],
)
def test_only_what_is_declared_is_written(tmp_path, values, name):
    with pytest.raises(TypeError, match=f"'{name}'"):
        Counts.named(tmp_path, "name").write(**values)
    assert Counts.stored(tmp_path) == []
