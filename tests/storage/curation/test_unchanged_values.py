"""Every type of column survives, a cut changes only the text, and `order` merges without loss."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.storage.formats import limits
from nearfield.storage.table_digest import TableDigest

A, B, C, D, LEAK = tiny.documents(5, words=(30, 30)).values()
TEXTS = [A, A, B, f"{C} {LEAK}"]
COLUMNS = {
    "view": pa.array(["a", None, "c" * 40, "d"], pa.string_view()),
    "views": pa.array([[b"a"], [], None, [b"b" * 40, None]], pa.list_(pa.binary_view())),
    "float": [float("nan"), 1.0, -0.0, None],
    "half": np.arange(4, dtype=np.float16),
    "huge": pa.array([2**64 - 1, 0, None, 2**63 + 1], pa.uint64()),
    "decimal": [Decimal("1.10"), None, Decimal("-3.25"), Decimal("0.01")],
    "day": [date(1, 1, 1), None, date(9999, 12, 31), date(2000, 1, 1)],
    "flag": [True, None, True, False],
    "none": pa.nulls(4),
    "map": pa.array([[("a", 1)], [("x", 0)], None, [("b", None)]], pa.map_(pa.string(), pa.int8())),
    "fixed": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.int8(), 2)),
    "struct": [{"a": [1], "b": None}, None, None, {"a": None, "b": "x"}],
    "uuid": pa.array([bytes([n] * 16) for n in range(4)], pa.uuid()),
    "level": pa.DictionaryArray.from_arrays(
        pa.array([2, 0, None, 1], pa.int8()), ["low", "mid", "high", "unused"], ordered=True
    ),
    "tags": pa.array(
        [["a"], ["b"], None, ["c", "a"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))
    ),
}
FORMATS = {
    "parquet": (pq.write_table, pq.read_table),
    "feather": (pa.feather.write_feather, pa.feather.read_table),
}


@pytest.fixture
def cut(curate, tmp_path):
    """Returns the file that a run with `--cut` makes of this one."""
    (tmp_path / "asked.txt").write_text(LEAK)

    def run(source, *flags):
        done = curate(
            "decontaminate", source, "--data", tmp_path / "asked.txt", "--cut", *flags, out="cut"
        )
        assert done.json["cut"] == 1
        return tmp_path / "cut" / "corpus" / source.name

    return run


def write_tables(folder, *tables):
    folder.mkdir()
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number}.parquet")
    return folder


def with_labels(texts, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.table({"text": texts, "label": [0, 0]}, metadata=metadata)


def with_sites(number, ordered=False):
    names = [f"site {number} {n}" for n in range(100)]
    sites = pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), names, ordered=ordered)
    return pa.table({"text": list(tiny.documents(100, number, (9, 9)).values()), "site": sites})


@pytest.mark.parametrize("format", FORMATS)
def test_every_type_of_column_survives_every_job(format, curate, cut, tiny_flags, tmp_path):
    write, read = FORMATS[format]
    table = pa.table({"id": range(4), "text": TEXTS} | COLUMNS, metadata={"made": "here"})
    write(table, source := tmp_path / f"a.{format}")
    given = read(source)
    assert curate("dedup", source).code == curate("order", source, *tiny_flags, out="o").code == 0
    paths = tmp_path / "out/corpus" / source.name, cut(source), *tmp_path.glob("o/corpus/*")
    rows = given.to_pylist()
    expected = [rows[0], *rows[2:]], [*rows[:3], rows[3] | {"text": f"{C} "}], rows
    for found, meant in zip(map(read, paths), expected, strict=True):
        assert found.schema.equals(given.schema, check_metadata=True)
        assert repr(sorted(found.to_pylist(), key=lambda row: row["id"])) == repr(meant)
        assert found["level"].chunk(0).dictionary == given["level"].chunk(0).dictionary


@pytest.mark.parametrize("name", sorted(COLUMNS.keys() - {"none"}))
def test_a_digest_sees_values_and_not_batches(name):
    def digest(*batches):
        found = TableDigest()
        for batch in batches:
            found.add(batch)
        return found.hexdigest()

    whole = pa.record_batch({name: COLUMNS[name]})
    assert digest(whole) == digest(whole[:1], whole[1:3], whole[3:]) != digest(whole[3:], whole[:3])
    assert digest(whole[:1]) != digest(whole[3:])


def test_sparks_times_keep_their_years_and_their_nanoseconds(curate, tmp_path):
    def run(times):
        table = pa.table(
            {"text": [A, B], "at": times, "all": pa.ListArray.from_arrays([0, 1, 2], times)}
        )
        pq.write_table(table, source, use_deprecated_int96_timestamps=True, store_schema=False)
        assert curate("dedup", source).code == 0
        assert pq.read_table(tmp_path / "out/corpus/a.parquet").equals(table)

    source = tmp_path / "a.parquet"
    run(pa.array([datetime(9999, 12, 31), datetime(1, 1, 1)], pa.timestamp("us")))
    run(pa.array([1_700_000_000_000_000_001, None], pa.timestamp("ns")))


def test_ids_that_pandas_stored_as_a_range_stay_with_their_rows(curate, tiny_flags, tmp_path):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": TEXTS}, pandas.RangeIndex(10, 18, 2, name="key"))
    frame.to_parquet(source := tmp_path / "a.parquet")
    assert curate("dedup", source).code == curate("order", source, *tiny_flags, out="o").code == 0
    kept, ordered = (pandas.read_parquet(tmp_path / name / "corpus") for name in ("out", "o"))
    assert kept.equals(frame.drop(12)) and kept.index.name == "key"
    assert ordered.sort_index().equals(frame) and not ordered.equals(frame)


def test_a_large_dictionary_counts_once(curate, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED", 0)
    monkeypatch.setattr(limits, "_EXPANSION", 10)
    ids = pa.array([f"{n:0200d}" for n in range(3000)]).dictionary_encode()
    table = pa.table({"id": ids, "text": [f"page {n}" for n in range(3000)]})
    pq.write_table(table, tmp_path / "a.parquet", compression=None)
    pa.feather.write_feather(
        table, tmp_path / "a.feather", compression="uncompressed", chunksize=100
    )
    for format, (_, read) in FORMATS.items():
        assert curate("dedup", tmp_path / f"a.{format}").code == 0
        assert read(tmp_path / f"out/corpus/a.{format}").to_pylist() == table.to_pylist()


def test_files_keep_their_own_labels_and_categories(curate, tmp_path):
    tables = with_labels([A, B], ["neg", "pos"]), with_labels([C, D], ["pos", "neg"])
    folder = write_tables(tmp_path / "in", *tables, with_sites(1), with_sites(2))
    with pq.ParquetWriter(folder / "groups.parquet", with_sites(3).schema) as writer:
        for number in (3, 4):
            writer.write_table(with_sites(number))
    assert curate("dedup", folder).code == 0
    for path in folder.iterdir():
        found, given = pq.read_table(tmp_path / "out/corpus" / path.name), pq.read_table(path)
        assert found.equals(given, check_metadata=True)


def test_order_widens_types_and_joins_categories(curate, tiny_flags, tmp_path):
    first = with_sites(1).append_column("n", pa.array(range(100), pa.int8()))
    second = with_sites(2).add_column(0, "n", pa.array([2**60 + 1] * 100))
    first, second = (
        first.append_column("x", pa.nulls(100)),
        second.append_column("x", [["a"] * 100]),
    )
    assert curate("order", write_tables(tmp_path / "in", first, second), *tiny_flags).code == 0
    found = pq.read_table(tmp_path / "out/corpus/part-00000.parquet")
    given = {row["text"]: row for row in first.to_pylist() + second.to_pylist()}
    assert len(found) == 200 and {row["text"]: row for row in found.to_pylist()} == given
    assert found["site"].type == pa.dictionary(pa.int32(), pa.string())


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ([with_labels([A, B], ["neg", "pos"]), with_labels([C, D], ["pos", "neg"])], "labels"),
        ([with_sites(1, ordered=True), with_sites(2, ordered=True)], "categories"),
        ([pa.table({"text": [A], "n": [n]}) for n in (2**60 + 1, 0.5)], "type of 'n'"),
        ([pa.table({"text": [A], name: [1]}) for name in "ab"], "columns ['a', 'b']"),
        ([pa.table({"text": [A]}, metadata={"unit": unit}) for unit in "ms"], "metadata 'unit'"),
    ],
)
def test_order_refuses_a_loss_before_it_reads(tables, cause, curate, tiny_flags, tmp_path, written):
    curate("order", write_tables(tmp_path / "in", *tables), *tiny_flags).refused(cause, "1.parquet")
    assert not written


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "row",
    [
        lambda text: {"instruction": text, "input": "", "output": text[::-1]},
        lambda text: {"text": text, "question": text[:30], "answer": text[30:], "image": "a.png"},
        lambda text: {"messages": [{"role": "user", "content": text}], "image": "a.png"},
    ],
    ids=["a task", "a text and a task", "a chat"],
)
def test_records_with_several_texts_go_or_stay_whole(name, row, curate, tmp_path):
    rows, source = list(map(row, TEXTS)), tmp_path / name
    if name == "a.jsonl":
        source.write_text("".join(json.dumps(one) + "\n" for one in rows))
    else:
        pq.write_table(pa.Table.from_pylist(rows), source)
    (tmp_path / "asked.txt").write_text(LEAK)
    assert curate("dedup", source).code == 0
    flags = "--data", tmp_path / "asked.txt", "--cut"
    assert curate("decontaminate", tmp_path / "out", *flags, out="cut").code == 0
    read = pa.json.read_json if name == "a.jsonl" else pq.read_table
    assert read(tmp_path / "cut/corpus" / name).to_pylist() == rows[1:3]


def test_order_does_not_mix_fields_of_text(curate, tiny_flags, tmp_path):
    for name in ("text", "content"):
        (tmp_path / f"{name}.jsonl").write_text(json.dumps({name: A}))
    curate("order", tmp_path / "*.jsonl", *tiny_flags).refused("'content' and 'text'")


@pytest.mark.parametrize(
    ("name", "spelled", "flags"),
    [
        ("a.jsonl", '{ "n":1e400,"m":1.10, "Text" :"caf\\u00e9 @","s":"\\ud83d", "n":-0 }\r\n', ()),
        ("a.jsonl", '{"text":1,"a":{"b":["text",{"c":"é \\"@"}]}}\n', ("--text-field", "a.b.1.c")),
        ("a.json", '[\n{\n  "n": 1E5,\n  "text": "@"\n}\n]\n', ()),
        ("a.csv", 'id,note,text,n\r\n"1","a,""b""\n\ufeffc","x\n\ufeffy @","007"\r\n', ()),
        ("a.csv", 'id, text, n\n1, @, "2"\n', ()),
        ("a.csv", "note,text\n\ufeffa,@\n", ()),
        ("a.tsv", 'id\ttext\tn\r\n"1\t@\t2\r\n', ()),
        ("a.md", "\ufeffTitle\r\n\r\n@\r\n", ()),
        ("a.txt", f"  @ \r\n\ufeff{B}\r\n", ("--split", "lines")),
        ("a.txt", f"{B}\r\n\r\n\r\n  x\r\n@ y\r\n", ("--split", "paragraphs")),
        ("wiki_00", '<doc id="1" url="u">\nA &lt; B\n\n@\n\n</doc>\n', ()),
    ],
)
def test_a_cut_changes_nothing_but_the_text(name, spelled, flags, cut, tmp_path):
    (source := tmp_path / name).write_bytes(spelled.replace("@", f"{A} {LEAK} end").encode())
    assert cut(source, *flags).read_bytes().decode() == spelled.replace("@", f"{A}  end")


def test_a_cut_leaves_a_section_one_section(cut, curate, tmp_path):
    (source := tmp_path / "a.txt").write_text(f"{A}\n\n{B}\n{LEAK}\n{C}\n")
    assert cut(source, "--split", "paragraphs").read_text() == f"{A}\n\n{B}\n{C}\n"
    flags = "--data", tmp_path / "asked.txt", "--cut", "--split-at", f"^{LEAK[:20]}"
    curate("decontaminate", source, *flags).refused(source, "Leave out --cut")


@pytest.mark.parametrize("format", FORMATS)
def test_a_leak_does_not_stay_in_a_dictionary(format, cut, tmp_path):
    write, read = FORMATS[format]
    texts = pa.array([A, LEAK, f"{C} {LEAK}", B]).dictionary_encode()
    write(
        pa.Table.from_batches(pa.table({"text": texts}).to_batches(2)),
        source := tmp_path / f"a.{format}",
    )
    found = read(cut(source))["text"].combine_chunks()
    assert found.to_pylist() == found.dictionary.to_pylist() == [A, f"{C} ", B]


def test_a_cut_inside_a_list_spares_the_values_beside_it(cut, tmp_path):
    def table(texts):
        kind = pa.list_(pa.struct({"at": pa.timestamp("ns"), "said": pa.string()}))
        return pa.table({"turns": pa.array([[None, {"at": 1, "said": t}] for t in texts], kind)})

    pq.write_table(table(TEXTS), source := tmp_path / "a.parquet")
    found = pq.read_table(cut(source, "--text-field", "turns.1.said"))
    assert found.equals(table([*TEXTS[:3], f"{C} "]))


def test_a_mark_in_a_cell_is_text_and_one_at_a_seam_is_not(curate, tiny_flags, tmp_path):
    rows = f'\ufeff{A},1\n"{B}\n\ufeff{C}",2\n'
    (source := tmp_path / "a.csv").write_text(f"\ufefftext,id\n{rows}\ufefftext,id\n{D},3\n")
    assert curate("dedup", source).json["documents"] == 3
    assert (tmp_path / "out/corpus/a.csv").read_text() == f"text,id\n{rows}{D},3\n"
    [stored] = tmp_path.glob("out/records/*/records.arrow")
    texts = pa.ipc.open_stream(stored).read_all()["text"].to_pylist()
    assert texts == [f"\ufeff{A}", f"{B}\n\ufeff{C}", D]
