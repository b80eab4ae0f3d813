import gzip
import json
import sys
import tracemalloc
import zipfile

import numpy as np
import oversized
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_corpus_files import read, read_one, zstd

from nearfield.storage import InputError
from nearfield.storage.checkpoints.reading import open_checkpoint
from nearfield.storage.formats import streams
from nearfield.storage.formats.parquet_files import ParquetTable


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("name", oversized.CASES)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory(name, tmp_path):
    message = oversized.refusal(name, tmp_path)["message"]
    assert name in message
    assert oversized.CASES[name][2] in message


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv"])
def test_a_record_over_the_limit(name, tmp_path, monkeypatch):
    monkeypatch.setattr("nearfield.storage.formats.limits.RECORD_CHARACTERS", 100_000)
    start = {"a.json": '[{"text": "', "a.csv": "text\n"}.get(name, "")
    with pytest.raises(InputError, match="limit of 100,000 characters"):
        read_one(tmp_path, name, start + "x" * 400_000)


def test_a_compressed_bomb_is_refused_in_little_memory(tmp_path):
    (tmp_path / "a.jsonl.zst").write_bytes(zstd(b"x" * (1 << 26)) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="expands over"):
            read(tmp_path / "a.jsonl.zst")
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()


def test_a_bomb_is_refused_before_much_of_it_is_parsed(tmp_path):
    oversized.bomb(b"\n")(path := tmp_path / "a.zst")
    given = 0
    with pytest.raises(InputError, match="expands over"), streams.opened(path) as raw:
        for block in streams.decompressed(raw):
            given += len(block)
    assert given < 4 << 20


def test_a_file_that_expands_a_lot_within_the_limit_is_read_whole(tmp_path):
    content = "".join(json.dumps({"id": n, "text": "x" * 500}) for n in range(50_000)).encode()
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(content))
    assert len(content) > 50 * path.stat().st_size > 50 * streams.BLOCK_BYTES
    with streams.opened(path) as raw:
        assert b"".join(streams.decompressed(raw)) == content


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_group_size": 700, "dictionary_pagesize_limit": 100},
        {"use_dictionary": False, "column_encoding": {"a.b": "DELTA_BYTE_ARRAY"}},
    ],
    ids=["dictionary", "dictionary, then plain", "deltas"],
)
def test_parquet_batches_hold_what_pyarrow_reads(options, tmp_path):
    rows = [
        {"a.b": f"text {n}" if n % 3 else None, "a": {"c": [{"d": str(n)}] * (n % 4)}, "unread": n}
        for n in range(3000)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet", **options)
    with streams.opened(path) as raw:
        batches = list(ParquetTable(raw).batches(["a.b", "a"], 256))
    assert max(map(len, batches)) == 256
    assert pa.Table.from_batches(batches).equals(pq.read_table(path).drop_columns("unread"))


def test_a_zipped_checkpoint_that_expands_too_far(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", bytes(200 << 20))
    with pytest.raises(InputError, match="expands over"), open_checkpoint(path):
        pass


def test_too_many_dimensions(neighbors):
    neighbors(np.ones((2, 70_000), np.float16), None).refused("65,536", "transposed")
