"""An output file comes from one input file, and a result is read and replaced by its record."""

import json
import os
import shutil

import curated
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from places import STORED

from nearfield.storage.formats import shapes, spelled
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.nemo.datasets import open_dataset

TEXTS = list(tiny.documents(12, words=(20, 20)).values())


def write_lines(path, texts, field="text"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({field: text}) + "\n" for text in texts))
    return path


def listed(*paths):
    (file := paths[-1].with_name("all.paths")).write_text("\n".join(map(str, paths)))
    return file


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def labels(path):
    return [file.label for file in find_input_files([str(path)]).files]


@pytest.fixture
def mixed(curate, tmp_path):
    """A result whose files a folder's reader would pass over, and not in the order of names."""
    (table := tmp_path / "b.csv").write_text(f"id,text\n1,{TEXTS[0]}\n2,{TEXTS[1]}\n")
    (readme := tmp_path / "README.md").write_text(TEXTS[2])
    others = write_lines(tmp_path / "c.jsonl", TEXTS[3:4], "content"), table, readme
    assert curate("dedup", listed(write_lines(tmp_path / "z.jsonl", TEXTS[4:5]), *others)).code == 0
    return tmp_path / "out"


def test_splits_with_equal_names_stay_apart(curate, tmp_path):
    write_lines(tmp_path / "in/test/a.jsonl", TEXTS[:2])
    write_lines(tmp_path / "in/train/a.jsonl", TEXTS[2:5])
    write_lines(tmp_path / "in/train/copies.jsonl", TEXTS[:1])
    assert curate("dedup", tmp_path / "in").json["shards"] == 2
    given = contents(tmp_path / "in")
    del given["train/copies.jsonl"]
    assert contents(tmp_path / "out/corpus") == given
    assert labels(tmp_path / "out") == labels(tmp_path / "out/corpus/*/*") == sorted(given)
    assert labels(tmp_path / "out/corpus/train") == ["a.jsonl"]
    shutil.rmtree(tmp_path / "in/test")
    assert curate("dedup", tmp_path / "in").code == 0
    assert contents(tmp_path / "out/corpus") == contents(tmp_path / "in")


def test_no_output_is_in_a_hidden_folder(curate, tmp_path):
    hidden = write_lines(tmp_path / ".cache/a.jsonl", TEXTS[:1])
    assert curate("dedup", listed(hidden, write_lines(tmp_path / "a.jsonl", TEXTS[1:2]))).code == 0
    assert labels(tmp_path / "out") == ["cache/a.jsonl", "a.jsonl"]
    visible = write_lines(tmp_path / "cache/a.jsonl", TEXTS)
    curate("dedup", listed(hidden, visible)).refused("both become")


def test_a_result_is_read_whole_and_in_its_order(mixed, curate, knn, tmp_path):
    assert labels(mixed) == labels(mixed / "corpus") == ["z.jsonl", "c.jsonl", "b.csv", "README.md"]
    assert curate("dedup", mixed, out="again").json["documents"] == 5
    assert contents(tmp_path / "again/corpus") == contents(mixed / "corpus")
    assert knn(mixed, tmp_path / "map").json["documents"] == 5


def test_nemo_preprocess_reads_a_result_by_its_record(mixed, cli, tokenizer, tmp_path):
    def documents(source, *flags):
        flags = "--tokenizer-library", "huggingface", "--tokenizer-type", tokenizer, *flags
        done = cli(
            "nemo", "preprocess", "--input", source, "--output-prefix", tmp_path / "t", *flags
        )
        assert done.code == 0, done.err
        return open_dataset(tmp_path / "t_text_document").documents

    assert documents(mixed) == documents(mixed, "--preproc-folder") == 5
    assert documents(mixed, "--preproc-folder", "--files-filter", "corpus/*.csv") == 2


def test_a_result_that_is_not_whole_is_refused(mixed, curate, tmp_path):
    write_lines(added := mixed / "corpus/added.jsonl", TEXTS[5:])
    assert curate("dedup", mixed, out="again").json["documents"] == 5
    curate("dedup", mixed / "corpus", out="again").refused(added, "no part of the result")
    (table := mixed / "corpus/b.csv").write_text(table.read_text().replace("1,", "3,"))
    os.utime(mixed / "dedup.json", (0, 0))
    curate("dedup", mixed, out="again").refused(table, "has changed")
    table.unlink()
    curate("dedup", mixed, out="again").refused(table, "missing")


def test_a_saved_dataset_loads_with_its_splits(curate, tmp_path):
    datasets = pytest.importorskip("datasets")
    splits = {"test": TEXTS[:2], "train": TEXTS[2:6] + TEXTS[:2] * 2}
    given = datasets.DatasetDict(
        {n: datasets.Dataset.from_dict({"text": t}) for n, t in splits.items()}
    )
    given.save_to_disk(tmp_path / "in", num_shards={"test": 1, "train": 2})
    assert curate("dedup", tmp_path / "in").code == 0
    found, given = (datasets.load_from_disk(tmp_path / name) for name in ("out/corpus", "in"))
    assert {n: list(one["text"]) for n, one in found.items()} == splits | {"train": TEXTS[2:6]}
    assert found["train"]._fingerprint != given["train"]._fingerprint
    assert curate("dedup", tmp_path / "out", out="again").json["documents"] == 6
    assert len(datasets.load_from_disk(tmp_path / "again/corpus/train")) == 4


def test_sections_keep_their_headings_and_their_files(curate, tiny_flags, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, (above, *texts) in {"a.txt": TEXTS[:3], "b.txt": TEXTS[3:6]}.items():
        sections = [f" = {text[:9]} = \r\n\r\n {text} \r\n" for text in texts]
        (folder / name).write_bytes("".join([f"{above}\r\n", *sections]).encode())
    flags = "--split-at", "^ = [^=]"
    assert curate("dedup", folder, *flags).code == 0
    assert contents(tmp_path / "out/corpus") == contents(folder)
    assert curate("order", tmp_path / "out", *flags, *tiny_flags, out="order").code == 0
    assert curate("dedup", tmp_path / "order", *flags, out="again").json["documents"] == 6


@pytest.mark.parametrize(
    "spoil",
    [
        lambda block: block.replace(TEXTS[1].encode(), b"other words"),
        lambda block: block.replace(b'"doc-0-1"', b'"doc-0-2"'),
        lambda block: block[: len(block) // 2],
        lambda block: block * 2,
    ],
    ids=["a text", "an id", "cut short", "twice"],
)
def test_output_that_reads_back_wrongly_is_not_published(spoil, curate, tmp_path, monkeypatch):
    assert curate("dedup", tiny.documents(2)).code == 0
    before, blocks = contents(tmp_path / "out/corpus"), spelled._text_blocks
    monkeypatch.setattr(spelled, "_text_blocks", lambda *a: map(spoil, map(bytes, blocks(*a))))
    failed = curate("dedup", tiny.documents(12, words=(20, 20)))
    assert failed.code == 1 and "corpus.jsonl does not read back" in failed.err
    assert contents(tmp_path / "out/corpus") == before


def test_reading_back_sees_a_wrong_row_and_a_wrong_value(curate, tmp_path, monkeypatch):
    table = pa.table({"text": [TEXTS[0], *TEXTS[:2]], "label": [0, 1, 2]})
    pq.write_table(table, source := tmp_path / "a.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(shapes, "taken", lambda batch, rows: batch[: len(rows)])
        assert "record 2 has another text" in curate("dedup", source).err
    write = pq.ParquetWriter.write_table
    monkeypatch.setattr(
        pq.ParquetWriter,
        "write_table",
        lambda own, t: write(own, t.set_column(1, "label", [[0, 0]])),
    )
    assert "differ outside their text" in curate("dedup", source).err
    assert not (tmp_path / "out/corpus").exists()


@pytest.mark.parametrize("name", ["part-00000.jsonl.bak", "part-00001.jsonl", "old/corpus.jsonl"])
def test_a_file_that_the_record_does_not_list_stays(name, curate, tmp_path):
    assert curate("dedup", tiny.documents(3)).code == 0
    mine = write_lines(tmp_path / "out/corpus" / name, TEXTS)
    before = contents(tmp_path / "out/corpus")
    curate("dedup", tiny.documents(4)).refused(mine)
    assert contents(tmp_path / "out/corpus") == before


def test_a_users_folders_among_the_pieces_stay(curate, cli, tiny_flags, tmp_path):
    assert curate("dedup", tiny.documents(3)).code == 0
    [piece] = tmp_path.glob("out/records/*")
    copy = shutil.copytree(piece, f"{piece}.bak")
    mine = [
        write_lines(tmp_path / "out" / n, TEXTS) for n in ("output/run/a", ".notes.tmp", "map/a")
    ]
    assert curate("dedup", tiny.documents(4)).code == cli("gc", tmp_path / "out").code == 0
    curate("dedup", tiny.documents(4), "--semantic", 0.9, *tiny_flags).refused("not written by")
    assert os.listdir(copy) and all(path.exists() for path in mine) and not piece.exists()


def test_a_benchmark_in_the_output_and_a_link_to_the_input_are_refused(curate, tmp_path):
    source = write_lines(tmp_path / "a.jsonl", TEXTS[:3])
    asked = write_lines(tmp_path / "asked.jsonl", TEXTS[3:], "question")
    assert curate("decontaminate", source, "--data", asked).code == 0
    inside = shutil.copy(asked, tmp_path / "out/corpus/a.jsonl")
    curate("decontaminate", source, "--data", inside).refused("write over the input", inside)
    assert inside.read_bytes() == asked.read_bytes()
    os.link(source, link := tmp_path / "link.jsonl")
    curate("dedup", source, "--against", link, out="other").refused(link, "all of it would go")


def test_a_corpus_of_the_earlier_release_opens_and_is_replaced(curate, cli, tmp_path):
    stored = shutil.copytree(STORED / "format-1" / "cleaned", tmp_path / "stored")
    out = shutil.copytree(stored / "out", tmp_path / "out")
    assert labels(out) == ["part-00000.jsonl", "part-00001.csv"]
    assert cli("verify", out, "--json").json["only_read"] == [str(out / "removed.parquet")]
    assert curate("dedup", out, out="again").json["documents"] == 4
    assert curate("dedup", listed(*sorted(stored.glob("?.*")))).json["kept"] == 4
    assert sorted(contents(out / "corpus")) == ["a.jsonl", "b.jsonl", "c.csv"]
    assert sorted(curated.lines(out)) == sorted(curated.lines(stored / "out"))
