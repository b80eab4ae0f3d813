import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearfield.storage import InputError
from nearfield.storage.corpus_reader import CorpusReader
from nearfield.storage.input_files import find_input_files
from nearfield.storage.records import Fields

ROWS = [{"id": "a", "text": "one\u2028line é"}, {"id": "b", "text": "two\nlines"}]
EXPECTED = [(row["id"], row["text"]) for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(*inputs, skipped=None, **fields):
    files = find_input_files([str(path) for path in inputs]).files
    steps = []
    batches = list(CorpusReader(files, Fields(**fields), skipped).batches(steps.append))
    assert sum(steps) == sum(file.path.stat().st_size for file in files)
    return [(record.id, record.text) for batch in batches for record in batch]


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


FORMS = {
    "plain.jsonl": LINES.encode(),
    "windows.JSONL": LINES.replace("}\n", "}\r\n\r\n").encode("utf-8-sig"),
    "wide.json": LINES.encode("utf-16"),
    "no newline [1].ndjson": LINES.rstrip().encode(),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "members.jsonl.gz": gzip.compress(LINES[:9].encode()) + gzip.compress(LINES[9:].encode()),
    "frames.jsonl.zst": zstd(LINES[:9].encode()) + zstd(LINES[9:].encode()),
    "a.parquet": parquet(ROWS),
    "a.parquet.gz": gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read(tmp_path / name) == EXPECTED


def test_folders_and_globs(tmp_path):
    names = ["b.txt", "a/z.md", ".hidden.txt", "README.md", "x.png", "out/.nearfield", "out/o.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name}\r\n")
    (tmp_path / "c.txt.gz").write_bytes(gzip.compress(b"packed"))
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    expected = [("a/z.md", "a/z.md\n"), ("b.txt", "b.txt\n"), ("c.txt.gz", "packed")]
    assert read(tmp_path) == read(tmp_path, tmp_path / "b.txt") == expected
    assert [path.name for path in find_input_files([str(tmp_path)]).passed_over] == [
        "README.md",
        "x.png",
    ]
    (tmp_path / "a" / "loop").unlink()
    assert read(tmp_path / "**" / "*.txt") == [expected[1]]


def test_fields_and_default_ids(tmp_path):
    path = tmp_path / "c.jsonl"
    path.write_text('{"n": 7, "body": "x"}\n\n{"n": 8.0, "body": null}\n')
    assert read(path, text="body") == [("c.jsonl:1", "x"), ("c.jsonl:3", "")]
    assert read(path, text="body", id="n") == [("7", "x"), ("8", "")]
    with pytest.raises(InputError, match=r"line 1: no field 'id'.*--id-field"):
        read(path, text="body", id="id")


BAD_LINES = {
    b'{"id": "c", "text": "cut': "not valid JSON",
    b"[" * 100_000: "not valid JSON",
    b'["c"]': "not an object",
    b'{"id": "c", "body": "x"}': "--text-field",
    b'{"id": "c", "text": 5}': "not text",
    b'{"id": [], "text": "x"}': "the id is",
    b'{"id": "c", "text": "caf\xe9"}': "UTF-8",
    b'{"id": "a", "text": "again"}': "repeated id 'a', first used in .*line 1",
}


@pytest.mark.parametrize(("line", "reason"), BAD_LINES.items(), ids=range(len(BAD_LINES)))
def test_a_bad_line_is_named_or_listed(tmp_path, line, reason):
    path, listed = tmp_path / "c.jsonl", tmp_path / "skipped.parquet"
    path.write_bytes(LINES.encode() + line + b"\n")
    with pytest.raises(InputError, match=f"c.jsonl, line 3: .*{reason}"):
        read(path)
    assert read(path, skipped=listed) == EXPECTED
    [row] = pq.read_table(listed).to_pylist()
    assert (row["file"], row["line"]) == (str(path), 3)


def test_a_repeat_is_found_across_files_and_batches(tmp_path):
    many = [{"id": number, "text": "x"} for number in range(10_000)]
    (tmp_path / "1.parquet").write_bytes(parquet(many))
    (tmp_path / "2.jsonl").write_text('{"id": "17", "text": "y"}')
    with pytest.raises(InputError, match=r"2.jsonl, line 1: repeated.*1.parquet, row 18"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["a.jsonl.gz", "frames.jsonl.zst", "a.parquet"])
def test_a_truncated_file_is_never_skipped(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name][:-9])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(tmp_path / name, skipped=tmp_path / "skipped")


def test_a_missing_column_names_those_there_are(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet([{"content": "x"}]))
    with pytest.raises(InputError, match=r"no column 'text'.*content.*--text-field"):
        read(tmp_path)


def test_a_large_file_is_streamed(tmp_path):
    path = tmp_path / "big.jsonl"
    path.write_text((json.dumps({"text": "word " * 400}) + "\n") * 10_000)
    steps = []
    next(CorpusReader(find_input_files([str(path)]).files, Fields(), None).batches(steps.append))
    assert 0 < sum(steps) < path.stat().st_size / 10
