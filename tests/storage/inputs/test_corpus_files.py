import bz2
import gzip
import json
import lzma
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearfield.core.corpus import sample as corpus_sample
from nearfield.core.corpus.batches import PartReader
from nearfield.core.corpus.files import corpus_fields
from nearfield.core.corpus.places import Places, lines_before
from nearfield.core.job.bad_records import BadRecords
from nearfield.core.retrieval.chunk.record_log import LOG_SCHEMA, join_logs, logged
from nearfield.core.retrieval.settings import IndexSettings
from nearfield.storage import InputError
from nearfield.storage.curation.arrow_rows import batch_writer
from nearfield.storage.formats.documents import Fields
from nearfield.storage.hashing import text_keys
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.inputs.parts import cut_into_parts

ROWS = [{"id": "a", "text": "one\u2028line é"}, {"id": "b", "text": "two\nlines"}]
EXPECTED = [(row["id"], row["text"]) for row in ROWS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(*inputs, skipped=None, text="text", id=None, encoding=None):
    files = find_input_files([str(path) for path in inputs], encoding=encoding).files
    fields = corpus_fields(IndexSettings(text_field=text, id_field=id))
    steps, bad = [], BadRecords(inputs[0].parent, "skip" if skipped else "fail")
    parts, texts = cut_into_parts(files, fields), {}
    readers = [PartReader(part, fields) for part in parts]
    with closing(bad), TemporaryDirectory() as scratch:
        logs = [Path(scratch, str(number)) for number in range(len(parts))]
        for reader, log in zip(readers, logs, strict=True):
            with batch_writer(log, LOG_SCHEMA) as add:
                for batch in reader.batches(steps.append):
                    keys = text_keys(own := batch["text"].to_pylist())
                    texts |= zip(keys.tolist(), own, strict=True)
                    add(logged(batch, keys))
        places = Places(parts, lines_before(parts, [reader.line_counts for reader in readers]))
        ids, hashes, _ = join_logs(logs, places, bad)
    if bad.listed:
        bad.listed.rename(skipped)
    assert sum(steps) == sum(file.path.stat().st_size for file in files)
    return list(zip(ids.strings(), map(texts.get, hashes.tolist()), strict=True))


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
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "streams.jsonl.bz2": bz2.compress(LINES[:9].encode()) + bz2.compress(LINES[9:].encode()),
    "unpacked by a browser.jsonl.gz": LINES.encode(),
    "packed but not so named.jsonl": gzip.compress(LINES.encode()),
    "a.parquet": parquet(ROWS),
    "no mark.jsonl": LINES.encode("utf-16-be"),
    "old mac.jsonl": LINES.replace("}\n", "}\r").encode(),
    "array.json": json.dumps(ROWS).encode(),
    "pretty array.json.gz": gzip.compress(json.dumps(ROWS, indent=2).encode()),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "names.jsonl": LINES.replace('"text"', '" Text "').replace('"id"', '"ID"').encode(),
    "content.jsonl": LINES.replace('"text"', '"content"').encode(),
    "body.parquet": parquet([{"Id": row["id"], "Body": row["text"]} for row in ROWS]),
    "plain.csv": 'id,text\na,one\u2028line é\nb,"two\nlines"'.encode(),
    "excel.CSV": 'A "title\r\n;\r\nText;ID;\r\none\u2028line é;a;\r\n"two\nlines";b;\r\n'.encode(
        "utf-8-sig"
    ),
    "typed.csv": 'id, text\na, one\u2028line é\nb, "two\nlines"'.encode(),
    "wide.tsv": 'id\tcontent\na\tone\u2028line é\nb\t"two\nlines"\n'.encode("utf-16"),
    "a.parquet.gz": gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("part_bytes", [7, 1 << 20])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(tmp_path, name, part_bytes, monkeypatch):
    monkeypatch.setattr("nearfield.storage.inputs.parts.PART_BYTES", part_bytes)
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


@pytest.mark.parametrize(
    "name", ["a.jsonl.gz", "frames.jsonl.zst", "a.jsonl.xz", "streams.jsonl.bz2", "a.parquet"]
)
def test_a_truncated_file_is_never_skipped(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name][:-9])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(tmp_path / name, skipped=tmp_path / "skipped")


def test_a_missing_column_names_those_there_are(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet([{"content": "x", "body": "y"}]))
    with pytest.raises(InputError, match=r"no column 'text'.*content.*--text-field"):
        read(tmp_path)


def test_a_large_file_is_streamed(tmp_path):
    path = tmp_path / "big.jsonl"
    path.write_text((json.dumps({"text": "word " * 400}) + "\n") * 10_000)
    steps = []
    [part] = cut_into_parts(find_input_files([str(path)]).files, Fields())
    batches = PartReader(part, Fields()).batches(steps.append)
    next(batches), next(batches)
    assert 0 < sum(steps) < path.stat().st_size / 10


def read_one(tmp_path, name, content, **fields):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [text for _, text in read(tmp_path / name, **fields)]


def test_odd_characters_and_values(tmp_path):
    lines = r'{"text": "a\u0000b \udc80 \ud83d\ude00 \\ud83d \ud83d"}' + '\n{"text": NaN}'
    assert read_one(tmp_path, "a.jsonl", lines) == ["a\0b \ufffd 😀 \\ud83d \ufffd", ""]
    cells = ["x" * 300_000, "a\0b", "None"]
    assert read_one(tmp_path, "a.csv", "\n".join(["text", *cells])) == cells
    assert read_one(tmp_path, "a.tsv", 'id\ttext\n1\t"Oh," he said\n') == ['"Oh," he said']
    with pytest.raises(InputError, match="line 2: the header has 2 cells, and it has 3"):
        read_one(tmp_path, "a.csv", "id,text\n1,one, two\n")


def test_nested_fields(tmp_path):
    row = {"text": {"turns": [{"said": "x"}]}}
    for name, content in (("a.json", json.dumps(row)), ("a.parquet", parquet([row]))):
        assert read_one(tmp_path, name, content, text="text.turns.0.said") == ["x"]
        with pytest.raises(InputError, match=r"--text-field text\.turns"):
            read_one(tmp_path, name, content)


def test_a_long_array_is_streamed_and_a_fault_in_it_has_a_line(tmp_path):
    rows = [{"n": 10**12 + n, "text": "é😀" * (n % 97), "ok": True} for n in range(5000)]
    whole = json.dumps(rows, indent=1)
    assert read_one(tmp_path, "a.json", whole) == [row["text"] for row in rows]
    with pytest.raises(InputError, match="line 25001 is not valid JSON"):
        read_one(tmp_path, "a.json", whole[:-2])
    with pytest.raises(InputError, match="item 2: no field"):
        read_one(tmp_path, "a.json", '[{"text": "a"}, {}]')


def test_a_table_beside_other_corpus_files_is_passed_over(tmp_path):
    (tmp_path / "metadata.csv").write_text("id,text\n1,about\n")
    assert read(tmp_path) == [("1", "about")]
    (tmp_path / "a.txt").write_text("note")
    with pytest.raises(InputError, match=r"metadata.csv.*a.txt.*glob"):
        read(tmp_path)
    (tmp_path / "a.txt").write_text("the document itself")
    assert read(tmp_path) == [("a.txt", "the document itself")]


def test_a_row_of_data_is_not_taken_for_the_header(tmp_path):
    table = "id,kind,abstract\n1,article,one\n2,book,two\n"
    with pytest.raises(InputError, match=r"no column 'text'.*abstract"):
        read_one(tmp_path, "a.csv", table)
    for title in ("Papers, books, 2024\n", "Papers,,\n"):
        assert read_one(tmp_path, "a.csv", title + table, text="abstract") == ["one", "two"]


@pytest.mark.parametrize("length", [100, 100_000])
def test_a_sample_gives_the_size_of_the_whole(length, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_sample, "_READ_CHARACTERS", 150_000 + 8 * length)
    (tmp_path / "a.jsonl").write_text(f'{{"text": "{"é" * length}"}}\n' * (2_000_000 // length))
    files = find_input_files([str(tmp_path)]).files
    sample = corpus_sample.sample_corpus(files, Fields(), False, 1, lambda record: record.text)
    assert sample.corpus_characters == pytest.approx(2_000_000, rel=0.1)
