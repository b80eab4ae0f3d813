"""Reading in blocks, against reading a record at a time with Python's parsers."""

import gzip
import json
import random
import sys
from dataclasses import replace
from itertools import count, repeat

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearfield.core.corpus.files import corpus_fields
from nearfield.core.retrieval.settings import IndexSettings
from nearfield.storage import InputError
from nearfield.storage.formats import columnar, json_files
from nearfield.storage.formats.documents import BadRecord
from nearfield.storage.formats.json_blocks import as_batch
from nearfield.storage.formats.plain_records import PlainRecords
from nearfield.storage.inputs import parts
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.inputs.parts import cut_into_parts, read_segment

UNICODE = [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point <= 0xDFFF]
SPACES = list(filter(str.isspace, UNICODE))
TEXTS = ["", " ", "\u3000\x1c", "a", 'say "é"\n\t\\/', "漢😀\0", "\u2028", "\ufeffb", "id"]
SCALARS = [*TEXTS, 0, 7, -12, 10**30, 1.5, -2e-9, 3.0, True, False, None, float("nan")]
NAMES = ["id", "text", "ID", " Id\xa0", "Text", "content", "meta", "url", ""]
DAMAGE = [*(bytes([byte]) for byte in b'{}[]",:\\ \t\r\n0-.eEu\0\xff\xc3'), b"", b"\\ud83d"]
DAMAGE += [b"\\udc00", b"\\u00", b"} null {", b"[" * 2000, b'"text":"again",', b"\xef\xbb\xbf"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(parts, "SMALL_BYTES", 0)
    monkeypatch.setattr(json_files, "BLOCK_BYTES", 1)
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 2)


def outcome(blocks, path, compared=False, **options):
    """What is read, and how many of those records came in blocks."""
    fields, found, steps, plain = corpus_fields(IndexSettings(**options)), [], [], 0
    fields = replace(fields, compared=compared, more_texts=compared)
    [[segment]] = cut_into_parts(find_input_files([str(path)], encoding="utf-8").files, fields)
    for one in read_segment(segment, fields, steps.append, blocks):
        if isinstance(one, PlainRecords):
            columns = one.ids.to_pylist(), one.texts.to_pylist()
            found += zip(count(one.first_line), *columns, repeat(None))
            plain += len(one.ids)
        elif isinstance(one, BadRecord):
            found.append(one)
        else:
            found.append((one.line, one.id, one.text, getattr(one.text, "packed", None)))
    assert sum(steps) == path.stat().st_size
    return found, plain


def read_alike(path, **options):
    found, plain = outcome(map, path, **options)
    assert (found, 0) == outcome(None, path, **options)
    return plain


def value(rng, depth=0):
    if depth > 2 or rng.random() < 0.6:
        return rng.choice(SCALARS)
    inner = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return inner if rng.random() < 0.5 else {rng.choice(NAMES): one for one in inner}


def line(rng):
    fields = [("text", rng.choice(TEXTS)), *[("id", rng.choice(SCALARS[:13]))] * rng.randrange(2)]
    fields += [(rng.choice(NAMES + NAMES[-3:] * 4), value(rng)) for _ in range(rng.randrange(3))]
    rng.shuffle(fields)
    style = {"separators": rng.choice([(",", ":"), (" ,\t", " : ")])}
    data = json.dumps(dict(fields), ensure_ascii=rng.random() < 0.5, **style).encode()
    if rng.random() < 0.5:
        place = rng.randrange(len(data) + 1)
        data = data[:place] + rng.choice(DAMAGE) + data[place + rng.randrange(2) :]
    return data + rng.choice([b"\n", b"\n", b"\r\n", b"\n\n"])


@pytest.mark.parametrize(
    "options", [{}, {"compared": True}, {"id_field": "id"}, {"id_field": "url"}]
)
def test_damaged_and_unusual_lines_are_read_alike(options, tmp_path):
    rng = random.Random(len(str(options)))
    lines = [
        b'\xef\xbb\xbf{"text": "first"}\n',
        *(line(rng) for _ in range(6000)),
        b'{"text": "a"}',
    ]
    (path := tmp_path / "a.jsonl").write_bytes(b"".join(lines))
    assert read_alike(path, **options) > (50 if options else 1000)


@pytest.mark.parametrize(
    ("more", "is_plain"),
    [
        ({"url": "https://a.org/b.html", "file": None, "duration": 3, "meta": {"image": 1}}, True),
        ({"url": "https://a.org/b.JPG"}, False),
        ({"path": "b.wav\n"}, False),
        ({"image_id": 5}, False),
        ({"Answer": "42"}, False),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_job_that_compares_texts_gets_their_media_and_other_fields(
    name, more, is_plain, tmp_path
):
    records = [{"text": f"text {number}"} | more for number in range(4)]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
    assert read_alike(tmp_path / name, compared=True) == 4 * is_plain


@pytest.mark.parametrize("escaped", [False, True])
def test_every_character_is_read_as_json_reads_it(escaped):
    records = [{"t": "".join(UNICODE[n : n + 2000])} for n in range(0, len(UNICODE), 2000)]
    data = "".join(json.dumps(one, ensure_ascii=escaped) + "\n" for one in records)
    assert as_batch(data.encode()).to_pylist() == records


def test_deep_or_ever_new_fields_are_left_to_python():
    assert as_batch(b'{"text": "a", "deep": ' + b"[" * 30_000 + b"]" * 30_000 + b"}\n") is None
    lines = (json.dumps({"text": "a" * 200, "counts": {f"word {n}": 1}}) for n in range(4000))
    assert as_batch("\n".join([*lines, ""]).encode()) is None


def test_a_blank_text_beside_another_field_is_a_bad_record(tmp_path):
    records = [{"text": space, "content": "the text"} for space in ["", *SPACES]]
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
    assert read_alike(path) == 0
    assert read_alike(path, text_field="content") == len(records)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz"])
@pytest.mark.parametrize("block", [1, 300])
@pytest.mark.parametrize("kind", [int, str])
def test_usual_lines_all_come_in_blocks(name, block, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_BYTES", block)
    records = [
        {"content": text, "meta": {"id": TEXTS, "more": [{"a": 1.5}]}} | {"id": kind(n)}
        for n, text in enumerate(TEXTS * 3)
    ]
    data = "".join(json.dumps(one) + "\n" for one in records).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    assert read_alike(tmp_path / name) == len(records)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_a_line_that_outgrows_a_block_is_read_whole(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "_LONGEST_LINE", 50)
    lines = [json.dumps({"text": "é" * size}, ensure_ascii=False) for size in (1, 2, 99, 3)]
    (path := tmp_path / "a.jsonl").write_bytes(ending.join(lines).encode())
    read_alike(path)


def test_the_limit_on_a_record_holds(tmp_path, monkeypatch):
    monkeypatch.setattr("nearfield.storage.formats.limits.RECORD_CHARACTERS", 99)
    lines = [json.dumps({"text": "a" * size}) + "\n" for size in (1, 2, 100)]
    (path := tmp_path / "a.jsonl").write_text("".join(lines))
    with pytest.raises(InputError, match="limit of 99 characters"):
        outcome(map, path)


@pytest.mark.parametrize(
    ("columns", "plain"),
    [
        ({}, 4),
        ({"id": ["a", "é", "", "d"]}, 4),
        ({"id": pa.array([1, 0, 2**64 - 1, 5], pa.uint64())}, 4),
        ({"id": [-1, 2, None, 4]}, 2),
        ({"id": np.arange(4.0)}, 0),
        ({" ID": list("abcd")}, 0),
        ({"text": pa.array(list("abcd"), pa.large_string())}, 4),
        ({"text": ["a", None, "c", "d"]}, 2),
        ({"text": [1, 2, 3, 4]}, 0),
        ({"text": ["", "", "", ""]}, 4),
        ({"content": ["", "", "the text", ""]}, 2),
        ({"text": pa.array([], pa.string())}, 0),
    ],
)
def test_parquet_rows_are_read_alike(columns, plain, tmp_path):
    pq.write_table(pa.table({"text": ["a", "漢", " ", ""]} | columns), tmp_path / "a.parquet")
    assert read_alike(tmp_path / "a.parquet") == plain
