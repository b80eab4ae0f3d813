"""Corpora and vectors as other tools leave them."""

import bz2
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from nearfield.storage import InputError, open_result
from nearfield.storage.formats.documents import Fields
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.inputs.parts import read_documents
from nearfield.storage.inputs.vector_files import open_vectors

VECTORS = np.random.default_rng(0).integers(1, 100, (24, 5))
FORMATS = {"fvecs": "f4", "bvecs": "u1", "fbin": "f4", "f16bin": "f2", "u8bin": "u1", "i8bin": "i1"}


def records(path):
    files = find_input_files([str(path)]).files
    return [record for file in files for record in read_documents(file, Fields(), lambda _: None)]


def texts(path):
    return [record.text for record in records(path)]


def save_to_disk(folder, *tables):
    folder.mkdir(parents=True)
    names = [f"data-0000{number}-of-0000{len(tables)}.arrow" for number in range(len(tables))]
    for name, table in zip([*names, "cache-1f.arrow"], [*tables, tables[0]], strict=True):
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table, max_chunksize=1)
    state = {"_data_files": [{"filename": name} for name in names]}
    (folder / "state.json").write_text(json.dumps(state))
    (folder / "dataset_info.json").write_text("{}")
    return [folder / name for name in names]


def test_a_saved_dataset(tmp_path):
    table = pa.table({"text": ["a", "b", "c"]})
    first, _ = save_to_disk(tmp_path / "train", table[:2], table[2:])
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert texts(tmp_path) == texts(tmp_path / "train") == ["a", "b", "c"]
    first.write_bytes(first.read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        texts(tmp_path)
    first.unlink()
    with pytest.raises(InputError, match=f"{first.name}, which is missing"):
        texts(tmp_path)


def test_feather_counts_only_alone(tmp_path):
    feather.write_feather(pa.table({"text": ["a"]}), tmp_path / "a.feather")
    assert texts(tmp_path) == ["a"]
    (tmp_path / "b.txt").write_text("b")
    assert texts(tmp_path) == ["b"]


def test_wikiextractors_two_forms(tmp_path):
    (tmp_path / "AA").mkdir()
    (tmp_path / "AA" / "wiki_00").write_text('{"id": "1", "title": "A", "text": "a"}\n')
    article = '<doc id="{}" url="u" title="B">\nB\n\nb &amp; c\n</doc>\n'
    content = article.format(2) + article.format(3)
    (tmp_path / "AA" / "wiki_01.bz2").write_bytes(bz2.compress(content.encode()))
    expected = [("1", "a"), ("2", "B\n\nb & c"), ("3", "B\n\nb & c")]
    for named in (tmp_path, tmp_path / "AA" / "wiki_*"):
        assert [(record.id, record.text) for record in records(named)] == expected
    (tmp_path / "cut").write_text(content[:-10])
    assert "</doc>" in records(tmp_path / "cut")[1].reason


def test_conversations(tmp_path):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": "u"}]
    turns = [{"role": "user", "content": parts}, {"role": "assistant", "content": "A cat"}]
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": turns}))
    shared = [[{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]]
    pq.write_table(pa.table({"conversations": shared}), tmp_path / "b.parquet")
    (tmp_path / "c.jsonl").write_text(json.dumps({"messages": turns, "content": "its own"}))
    assert texts(tmp_path) == ["Look\n\nA cat", "Hi\n\nHello", "its own"]


@pytest.mark.parametrize(
    ("content", "expected", "warning"),
    [
        ("text\na\nb\nid;text\nc;d\n", ["a", "b", "id;text", "c;d"], ""),
        ("text\none\nText\ntext\n", ["one", "Text", "text"], ""),
        ("id,text\n1,a\nid,text\n2,b\n", ["a", "b"], "repeats its header"),
        ("Text\n\nid,text\n1,a\n", ["a"], "header on line 3"),
    ],
)
def test_no_row_vanishes_unsaid(tmp_path, caplog, content, expected, warning):
    (tmp_path / "a.csv").write_text(content)
    assert texts(tmp_path / "a.csv") == expected
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_a_row_like_a_header_in_a_tsv(tmp_path):
    (tmp_path / "a.tsv").write_text("text\na\nid,text\nb,c\n")
    assert texts(tmp_path / "a.tsv") == ["a", "id,text", "b,c"]


def read(name):
    return np.concatenate(list(open_vectors(str(name), None, "").unit_blocks()))


@pytest.mark.parametrize("ending", FORMATS)
def test_the_benchmarks_formats(tmp_path, ending):
    path, rows = tmp_path / f"base.{ending}", VECTORS.astype(FORMATS[ending])
    if ending.endswith("vecs"):
        content = b"".join(np.int32(5).tobytes() + row.tobytes() for row in rows)
    else:
        content = np.array(rows.shape, "<u4").tobytes() + rows.tobytes()
    path.write_bytes(content)
    unit = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    np.testing.assert_allclose(read(path), unit, atol=5e-4)
    for spoilt in (content[:-1], content + b"\0", content[:4], content[:-24] + bytes(24)):
        path.write_bytes(spoilt)
        with pytest.raises(InputError, match=path.name):
            read(path)


def test_bytes_after_an_array(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, VECTORS)
        np.save(file, VECTORS)
    with pytest.raises(InputError, match="bytes after its array"):
        read(tmp_path / "a.npy")


def test_a_shard_is_not_passed_over(tmp_path):
    for name in "part_0.npy", "part_2.npy":
        np.save(tmp_path / name, VECTORS)
    for name in "README.md", "part_0.json", "part_2.npy.md5":
        (tmp_path / name).write_text("about them")
    assert len(read(tmp_path)) == 2 * len(VECTORS)
    (tmp_path / "part_1.npy.gz").write_bytes(b"packed")
    with pytest.raises(InputError, match=r"part_1\.npy\.gz is named like the other shards"):
        read(tmp_path)


@pytest.mark.usefixtures("direct")
def test_large_labels_of_any_type_stay_apart(neighbors, cli, tmp_path):
    for number in range(2):
        np.save(tmp_path / f"part_{number}.npy", VECTORS[2 * number : 2 * number + 2])
    asked = tmp_path / "part_*", "--groups", tmp_path / "labels_*", "--out", tmp_path / "map"
    np.save(tmp_path / "labels_0.npy", np.array([2**60, 2**60 + 1]))
    for last in 2**60 + 2, 2**63 + 1:
        np.save(tmp_path / "labels_1.npy", np.array([2**60, last], np.uint64))
        assert cli("neighbors", *asked, "--devices", "cpu").code == 0
        assert (open_result(tmp_path / "map").neighbors >= 0).sum(axis=1).tolist() == [2, 3, 2, 3]
    neighbors(VECTORS[:2], np.float32([1, 2**24])).refused("row 1", "too large for float32")
    ids = [b"\xff\x01", b"\xff\x02", b"\xff\x01"]
    pq.write_table(pa.table({"id": ids}), tmp_path / "ids.parquet")
    assert neighbors(VECTORS[:3], None, "--groups", tmp_path / "ids.parquet").code == 0
    assert (open_result(tmp_path / "map").neighbors >= 0).sum(axis=1).tolist() == [1, 2, 1]


@pytest.mark.usefixtures("direct")
def test_shards_make_the_map_of_the_whole(neighbors, cli, tmp_path):
    groups, folder = np.arange(24) // 3, tmp_path / "shards"
    assert neighbors(VECTORS, groups).code == 0
    folder.mkdir()
    for number in range(12):
        np.save(folder / f"part_{number}.npy", VECTORS[2 * number : 2 * number + 2])
        np.save(folder / f"groups_{number}.npy", groups[2 * number : 2 * number + 2])
    table = pa.table({"vector": VECTORS.tolist(), "group": groups})
    save_to_disk(tmp_path / "saved" / "train", table[:7], table[7:])
    by_glob = "--groups", folder / "groups_*.npy"
    ways = [
        [folder, *by_glob],
        [folder / "part_*", *by_glob],
        [*(folder / f"part_{number}.npy" for number in range(12)), *by_glob],
        [tmp_path / "saved", "--group-column", "group"],
    ]
    expected = open_result(tmp_path / "map").neighbors
    for number, way in enumerate(ways):
        assert cli("neighbors", *way, "--out", tmp_path / str(number), "--devices", "cpu").code == 0
        np.testing.assert_array_equal(open_result(tmp_path / str(number)).neighbors, expected)
    as_a_shell = sorted(folder.glob("part_*"))
    outcome = cli("neighbors", *as_a_shell, *by_glob, "--out", tmp_path / "shell")
    outcome.refused("10 comes before 2", "Quote the glob")
    assert cli("neighbors", *as_a_shell[::-1], *by_glob, "--out", tmp_path / "shell").code == 0
    numbers = [int(path.stem.removeprefix("part_")) for path in as_a_shell[::-1]]
    true = groups.reshape(12, 2)[numbers].reshape(-1)
    assert (true[open_result(tmp_path / "shell").neighbors] != true[:, None]).all()
    np.save(folder / "part_12.npy", np.eye(3))
    cli("neighbors", *ways[1], "--out", tmp_path / "bad").refused("part_12.npy has 3 dimensions")
