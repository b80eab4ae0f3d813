"""A Parquet file in several parts gives what it gives in one."""

import json

import curated
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.core.corpus.batches import PartReader
from nearfield.storage import InputError, open_result
from nearfield.storage.formats.documents import Fields
from nearfield.storage.inputs import parts
from nearfield.storage.inputs.finding import find_input_files

pytestmark = pytest.mark.usefixtures("direct")
TEXTS = list(curated.with_copies(40).values())
BAD_ROWS = [3, 64, 111]


def write(path, bad_rows=(), texts=TEXTS):
    """With no ids, so that they come from the rows' numbers."""
    rows = range(1, len(texts) + 1)
    values = [b"\xff" if row in bad_rows else texts[row - 1].encode() for row in rows]
    column = pa.array(values).cast(pa.binary() if bad_rows else pa.string())
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"text": column, "row": rows}), path, row_group_size=7)
    return path


def cut(path):
    return parts.cut_into_parts(find_input_files([str(path)]).files, Fields())


@pytest.fixture
def split(monkeypatch):
    def shrink():
        monkeypatch.setattr(parts, "PART_BYTES", 9000)
        monkeypatch.setattr(parts, "SMALL_BYTES", 0)

    return shrink


def tables(out):
    paths = [*out.glob("*.parquet"), *out.glob("corpus/*")]
    return {path.name: pq.read_table(path).to_pylist() for path in paths}


@pytest.mark.parametrize(("bad_rows", "workers"), [((), 1), (BAD_ROWS, 1), (BAD_ROWS, 2)])
def test_a_cleaned_corpus_is_the_same(bad_rows, workers, curate, split, tmp_path):
    source = write(tmp_path / "in/b.parquet", bad_rows)
    write(tmp_path / "in/a.parquet", texts=["a first file"])
    write(tmp_path / "in/c.parquet", texts=["a last file"])
    assert curate("dedup", source.parent, "--on-error", "skip", out="whole").code == 0
    split()
    assert len(cut(source)) > 3
    assert curate("dedup", source.parent, "--on-error", "skip", "--workers", workers).code == 0
    found = tables(tmp_path / "out")
    assert found == tables(tmp_path / "whole")
    assert [row["line"] for row in found.get("skipped.parquet", [])] == list(bad_rows)
    rows = [row["row"] for row in found["b.parquet"]]
    rows += [int(row["document_id"].removeprefix("b.parquet:")) for row in found["removed.parquet"]]
    assert sorted([*rows, *bad_rows]) == list(range(1, len(TEXTS) + 1))


def test_cuts_and_a_named_index_stay_with_their_rows(curate, split, tmp_path):
    question = "Which of these seven rivers runs through the oldest capital of the northern realm?"
    (data := tmp_path / "asked.jsonl").write_text(json.dumps({"question": question}))
    texts = [text if n % 15 else f"{text} {question}" for n, text in enumerate(TEXTS)]
    texts[50] = question
    frame = pandas.DataFrame({"text": texts}).rename_axis("number")
    frame.to_parquet(source := tmp_path / "a.parquet", row_group_size=7)
    assert curate("decontaminate", source, "--data", data, "--cut", out="whole").code == 0
    split()
    assert len(cut(source)) > 3
    summary = curate("decontaminate", source, "--data", data, "--cut").json
    assert summary["cut"] > 5 and summary["kept"] < len(texts)
    assert tables(tmp_path / "out") == tables(tmp_path / "whole")


def test_an_ordered_corpus_is_the_same(curate, tiny_flags, split, tmp_path):
    source = write(tmp_path / "a.parquet")
    assert curate("order", source, *tiny_flags, out="whole").code == 0
    split()
    assert curate("order", source, *tiny_flags).code == 0
    assert tables(tmp_path / "out") == tables(tmp_path / "whole")


def test_a_map_has_every_row_under_its_number(knn, curate, split, tmp_path):
    split()
    source = write(tmp_path / "a.parquet", BAD_ROWS[1:])
    knn(source, tmp_path / "map").refused("a.parquet, row 64: ")
    curate("dedup", source).refused("a.parquet, row 64: ")
    assert knn(source, tmp_path / "map", "--on-error", "skip").code == 0
    corpus = open_result(tmp_path / "map").corpus
    assert list(map(corpus.document_id, range(corpus.table.documents))) == [
        f"a.parquet:{row}" for row in range(1, len(TEXTS) + 1) if row not in BAD_ROWS[1:]
    ]


def test_a_change_in_any_row_group_is_seen(split, tmp_path):
    split()
    found = cut(source := write(tmp_path / "a.parquet"))
    before, content = [parts.segment_checksum(one) for [one] in found], source.read_bytes()
    for place in range(10, len(content) - pq.read_metadata(source).serialized_size - 8, 3000):
        source.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        assert [parts.segment_checksum(one) for [one] in found] != before
    write(source, texts=list(tiny.documents(50).values()))
    for part in found:
        with pytest.raises(InputError, match="changed while it was read"):
            list(PartReader(part, Fields()).batches(int))
