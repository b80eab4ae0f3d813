import os
import resource
from unittest import mock

import numpy as np
import pytest

from nearfield.storage.errors import DamagedError
from nearfield.storage.folder import pieces
from nearfield.storage.folder.contents import Array, Fact
from nearfield.storage.folder.ownership import sole_writer
from nearfield.storage.folder.pieces import Piece, PieceList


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


@pytest.fixture
def checksums():
    with mock.patch.object(pieces, "file_checksum", wraps=pieces.file_checksum) as counted:
        yield counted


def test_a_run_checks_a_piece_once_and_not_one_that_it_wrote(piece, checksums):
    for run in (1, 2):
        with sole_writer(piece.root):
            new = Counts.named(piece.root, str(run)).write(values=np.arange(2), rows=2)
            assert all(Counts(piece.root, one.name).is_intact() for one in (piece, new, piece))
        assert checksums.call_count == run


def test_an_unread_piece_is_checked_only_if_it_was_touched(piece, checksums):
    path, record = piece.path / "values.npy", piece.path / "piece.json"
    assert piece.seems_intact() and checksums.call_count == 0
    os.utime(record, (0, 0))  # as a copy may leave it
    assert piece.seems_intact() and piece.seems_intact() and checksums.call_count == 1
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    os.utime(path, (1, 1))
    os.utime(record, (2, 2))
    assert piece.seems_intact()  # as after decay on the disk, until a check finds it
    with pytest.raises(DamagedError):
        piece.check()
    assert not piece.seems_intact()


def test_more_pieces_stay_mapped_than_files_may_be_open(tmp_path):
    many = [Counts.named(tmp_path, str(n)).write(values=np.array([n]), rows=1) for n in range(300)]
    stacked, limits = (
        PieceList(many, [1] * 300).stacked(Counts.values),
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        assert stacked[7:290].tolist() == list(range(7, 290))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for piece in many[7:290]:
        piece.discard()
    assert stacked[np.arange(300)[::-1]].tolist() == list(range(300))[::-1]
