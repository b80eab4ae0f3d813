"""Whatever the format, the records come out as they went in."""

import csv
import gzip
import io
import json
from datetime import datetime

import curated
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.storage.curation import shards

TEXTS = [f'{text} "é", and\nmore' for text in tiny.documents(6, words=(40, 40)).values()]
LEAK = tiny.documents(1, seed=3, words=(30, 30))["doc-3-0"]
ROWS = [
    {"id": str(n), "text": text, "note": f"a;b,\t{n}"}
    for n, text in enumerate([TEXTS[0], *TEXTS, f"{TEXTS[1][::-1]} {LEAK}"])
]


def table_text(rows, delimiter):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(
        [rows[0], *(r.values() for r in rows)]
    )
    return file.getvalue()


def read_table(path, delimiter):
    return list(
        csv.DictReader(io.StringIO(path.read_bytes().decode(), newline=""), delimiter=delimiter)
    )


def write_stream(path, rows):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 3)


def as_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def from_lines(data):
    return list(map(json.loads, data.splitlines()))


FORMATS = {
    "a.jsonl": (
        lambda p, rows: p.write_text(as_lines(rows), "utf-16"),
        lambda p: from_lines(p.read_bytes()),
    ),
    "a.jsonl.gz": (
        lambda p, rows: p.write_bytes(gzip.compress(as_lines(rows).encode())),
        lambda p: from_lines(gzip.decompress(p.read_bytes())),
    ),
    "a.json": (
        lambda p, rows: p.write_text(json.dumps(rows, indent=1)),
        lambda p: json.loads(p.read_bytes()),
    ),
    "a.csv": (
        lambda p, rows: p.write_bytes(f"\ufeffMy corpus\r\n\r\n{table_text(rows, ';')}".encode()),
        lambda p: read_table(p, ";"),
    ),
    "a.tsv": (
        lambda p, rows: p.write_bytes(table_text(rows, "\t").encode()),
        lambda p: read_table(p, "\t"),
    ),
    "a.parquet": (
        lambda p, rows: pq.write_table(pa.Table.from_pylist(rows), p, row_group_size=3),
        lambda p: pq.read_table(p).to_pylist(),
    ),
    "a.arrow": (write_stream, lambda p: pa.ipc.open_stream(p.read_bytes()).read_all().to_pylist()),
    "a.feather": (
        lambda p, rows: pa.feather.write_feather(pa.Table.from_pylist(rows), p),
        lambda p: pa.feather.read_table(p).to_pylist(),
    ),
}


@pytest.fixture
def cutting(tmp_path):
    (tmp_path / "asked.txt").write_text(LEAK)
    return "--data", tmp_path / "asked.txt", "--cut"


def shard(out):
    [path] = out.glob("corpus/*")
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_each_job_keeps_the_format_and_every_field(name, curate, tiny_flags, cutting, tmp_path):
    (write, read), source = FORMATS[name], tmp_path / name
    write(source, ROWS)
    for job, flags in {"dedup": (), "decontaminate": cutting, "order": tiny_flags}.items():
        assert curate(job, source, *flags, out=job).code == 0
        assert shard(tmp_path / job).name == (f"part-00000{name[1:]}" if job == "order" else name)
    assert read(shard(tmp_path / "dedup")) == [ROWS[0], *ROWS[2:]]
    assert read(shard(tmp_path / "decontaminate")) == [
        *ROWS[:-1],
        ROWS[-1] | {"text": f"{TEXTS[1][::-1]} "},
    ]
    ordered = read(shard(tmp_path / "order"))
    assert ordered != ROWS and sorted(ordered, key=lambda row: row["id"]) == ROWS


@pytest.mark.parametrize("block", [1, 7, 1 << 20])
def test_lines_keep_their_very_bytes(block, curate, tmp_path, monkeypatch):
    monkeypatch.setattr("nearfield.storage.formats.spelled._BATCH_CHARACTERS", block)
    lines = [
        b'{ "text":"one two", "n":1.10, "big":12345678901234567890123, "x":NaN }\r\n',
        b'{"text":"ONE TWO"}\n',
        b"\n",
        '{"text":"caf\\u00e9 \u2028 déjà vu élève", "stray":"'.encode() + b'\xe9"}\n',
        b'{"text":"no end"}',
    ]
    (source := tmp_path / "a.jsonl").write_bytes(b"\xef\xbb\xbf" + b"".join(lines))
    assert curate("dedup", source).code == 0
    assert shard(tmp_path / "out").read_bytes() == lines[0] + lines[3] + lines[4] + b"\n"
    assert [(r["document_id"], r["matched"]) for r in curated.removed(tmp_path / "out")] == [
        ("a.jsonl:2", "a.jsonl:1")
    ]


def test_parquet_keeps_its_types_and_cuts_inside_a_struct(curate, tiny_flags, cutting, tmp_path):
    columns = {
        "page": [{"body": row["text"], "size": 1} for row in ROWS],
        "kind": pa.array("abababab").dictionary_encode(),
        "seen": pa.array([datetime(2020, 1, n + 1) for n in range(8)], pa.timestamp("ns", "UTC")),
        "scores": pa.array([[0.5], None] * 4, pa.list_(pa.float32())),
    }
    pq.write_table(pa.table(columns, metadata={"made": "here"}), source := tmp_path / "a.parquet")
    given = pq.read_table(source)
    runs = {"dedup": ("--keep-by", "seen"), "decontaminate": cutting, "order": tiny_flags}
    for job, flags in runs.items():
        assert curate(job, source, "--text-field", "page.body", *flags, out=job).code == 0
    kept, cut, ordered = (pq.read_table(shard(tmp_path / job)) for job in runs)
    assert all(one.schema.equals(given.schema, check_metadata=True) for one in (kept, cut, ordered))
    assert kept.to_pylist() == given.to_pylist()[1:]
    assert cut["page"][7].as_py() == {"body": f"{TEXTS[1][::-1]} ", "size": 1}
    assert ordered.sort_by("seen").to_pylist() == given.to_pylist()


def test_text_files_stay_files(curate, tiny_flags, cutting, tmp_path):
    for number, row in enumerate(ROWS):
        (tmp_path / "in" / str(number)).mkdir(parents=True)
        (tmp_path / "in" / str(number) / "page.md").write_text(row["text"], "utf-16")
    assert curate("dedup", tmp_path / "in").code == 0
    paths = sorted(tmp_path.glob("out/corpus/*/*"))
    assert [path.read_text("utf-16") for path in paths] == [row["text"] for row in ROWS[1:]]
    assert paths[0] == tmp_path / "out/corpus/0/page.md"
    assert curate("decontaminate", tmp_path / "in", *cutting, out="cut").code == 0
    assert (tmp_path / "cut/corpus/7/page.md").read_text("utf-16") == f"{TEXTS[1][::-1]} "
    assert curate("order", tmp_path / "out", *tiny_flags, out="order").code == 0
    ordered = sorted(tmp_path.glob("order/corpus/*"))
    assert [path.name for path in ordered] == [f"part-0000{n}-page.md" for n in range(7)]
    assert sorted(p.read_bytes() for p in ordered) == sorted(p.read_bytes() for p in paths)


@pytest.mark.parametrize(
    ("name", "flags", "spell"),
    [
        ("a.txt", ("--split", "lines"), lambda texts: "".join(f"{text}\n" for text in texts)),
        ("a.txt", ("--split", "paragraphs"), lambda texts: "\n\n".join(texts) + "\n"),
        (
            "wiki_00",
            (),
            lambda texts: "".join(f'<doc id="{len(t)}" url="u">\n{t}\n</doc>\n' for t in texts),
        ),
    ],
)
def test_files_of_many_texts(name, flags, spell, curate, cutting, tmp_path):
    texts = list(tiny.documents(3).values())
    (source := tmp_path / name).write_text(spell([*texts, texts[0], LEAK]))
    assert curate("dedup", source, *flags).code == 0
    assert curate("decontaminate", tmp_path / "out", *flags, *cutting, out="next").code == 0
    assert shard(tmp_path / "next").read_text() == spell(texts)


def test_mixed_formats_keep_their_order_but_cannot_be_reordered(curate, tiny_flags, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, name in enumerate(["a.parquet", "a.json", "a.json", "a.parquet"]):
        FORMATS[name][0](folder / f"{number}{name}", ROWS[2 * number : 2 * number + 2])
    assert curate("dedup", folder).code == 0
    paths = sorted(tmp_path.glob("out/corpus/*"))
    assert [row for p in paths for row in FORMATS[f"a{p.suffix}"][1](p)] == [ROWS[0], *ROWS[2:]]
    curate("order", folder, *tiny_flags, out="order").refused("0a.parquet", "1a.json", "differ")


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"], ids=["plain", "only named as packed"])
def test_a_file_that_is_read_in_parts_comes_out_as_one(
    name, curate, tmp_path, small_parts, written
):
    source = tiny.write_corpus(tmp_path / "a.jsonl", texts := tiny.documents(300)).rename(
        tmp_path / name
    )
    given = source.read_bytes()
    source.write_bytes(given * 2)  # so that its later parts lose every record
    assert curate("dedup", source).json["shards"] == 1 and written.count("output") > 5
    unpack = gzip.decompress if name.endswith(".gz") else bytes
    assert unpack((tmp_path / "out" / "corpus" / name).read_bytes()) == given
    for source in ("out", "out/corpus", "out/corpus/*.jsonl*"):
        assert curate("dedup", tmp_path / source, out="next").json["kept"] == len(texts)
        assert unpack(shard(tmp_path / "next").read_bytes()) == given


def test_an_ordered_corpus_becomes_shards_that_are_an_input_again(
    curate, tiny_flags, tmp_path, monkeypatch
):
    monkeypatch.setattr(shards, "SHARD_BYTES", 2000)
    monkeypatch.setattr("nearfield.core.corpus.reordering._BLOCK_BYTES", 1000)
    assert curate("order", tiny.documents(60), *tiny_flags).json["shards"] > 5
    texts = curated.ids(tmp_path / "out")
    for source in ("out", "out/corpus", "out/corpus/*.jsonl"):
        assert curate("dedup", tmp_path / source, out="next").code == 0
        assert curated.ids(tmp_path / "next") == list(texts)


def test_bad_records_stop_the_run_or_are_listed(curate, tmp_path, small_parts):
    source = tiny.write_corpus(tmp_path / "a.jsonl", texts := tiny.documents(300))
    source.write_text(source.read_text() + "{broken\n")
    curate("dedup", source).refused("a.jsonl, line 301", "--on-error skip")
    summary = curate("dedup", source, "--on-error", "skip").json
    assert (summary["skipped"], curated.ids(tmp_path / "out")) == (1, list(texts))
    assert pq.read_table(summary["skipped_file"])["line"].to_pylist() == [301]
    curate("dedup", source).refused("a.jsonl, line 301")


def test_no_run_writes_over_what_is_not_its_own(curate, cli, tiny_flags, tmp_path):
    texts = tiny.documents(3)
    assert curate("dedup", texts).code == 0
    curate("dedup", tmp_path / "out").refused("would write over the input")
    curate("order", texts, *tiny_flags).refused("another job's corpus without copies")
    (notes := tmp_path / "out" / "corpus" / "notes.txt").write_text("mine")
    curate("dedup", tiny.documents(4)).refused(notes)
    notes.unlink()
    shard(tmp_path / "out").write_text("")
    assert curate("dedup", texts).code == 0 and curated.ids(tmp_path / "out") == list(texts)
    assert cli("gc", tmp_path / "out", "--json").json["removed_pieces"] == 0
