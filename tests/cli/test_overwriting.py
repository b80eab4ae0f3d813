"""No command writes over its input, or into a result."""

import errno
import fcntl
import shutil

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", ["parquet", "faiss"])
def test_an_export_replaces_only_an_export(knn, cli, corpus, tmp_path, format):
    out, other = tmp_path / "map", tmp_path / "other.parquet"
    assert knn(corpus, out).code == 0
    pq.write_table(pa.table({"text": ["a"]}), other)
    (tmp_path / "link").symlink_to(out / "manifest.json")
    rows, dimensions = open_result(out).chunk_vectors.shape
    (own := faiss.IndexFlatIP(dimensions)).add(np.ones((rows, dimensions), np.float32))
    faiss.write_index(own, str(tmp_path / "own.faiss"))
    before = contents(tmp_path)
    refusals = {
        corpus: "the input",
        other: "no earlier",
        tmp_path / "own.faiss": "no earlier",
        out / "manifest.json": "into the result",
        out / "new" / "file": "into the result",
        tmp_path / "link": "into the result",
    }
    for to, words in refusals.items():
        cli("export", out, "--format", format, "--to", to).refused(words)
    assert contents(tmp_path) == before
    for count in (21, 22):
        assert cli("export", out, "--format", format, "--to", tmp_path / "export").code == 0
        assert knn(tiny.write_corpus(corpus, tiny.documents(count)), out).code == 0
        assert cli("gc", out, "--keep", 1).code == 0


def test_an_export_that_has_become_the_input_stays(knn, cli, built, tmp_path):
    table, out = tmp_path / "chunks.parquet", tmp_path / "map"
    assert cli("export", built, "--to", table).code == knn(table, out).code == 0
    cli("export", out, "--to", table).refused("the input")


def test_nemos_files_spare_a_dataset_and_follow_a_moved_database(knn, index, cli, corpus, tmp_path):
    out, to, database = tmp_path / "map", tmp_path / "nemo", tmp_path / "db"
    wiki = tiny.write_corpus(tmp_path / "wiki.jsonl", tiny.documents(9, seed=1))
    assert index(wiki, database).code == knn(corpus, out, "--database", database).code == 0
    export = "export", out, "--format", "nemo", "--to"
    assert cli(*export, tmp_path / "expected").code == 0
    moved = shutil.move(database, tmp_path / "moved")
    cli(*export, to).refused("--database")
    for _ in range(2):
        assert cli(*export, to, "--database", moved).code == 0
    assert (to / "knn.idx").read_bytes() == (tmp_path / "expected" / "knn.idx").read_bytes()
    (tmp_path / "train.bin").write_text("a user's own")
    cli(*export, tmp_path, "--database", moved).refused("train.bin")
    cli(*export, out, "--database", moved).refused("into the result")
    for flags in (["build-index"], ["build-knn-map", "--faiss_index", to / "db.bin"]):
        asked = "nemo", *flags, "--input_file", to / "db", "--output_file"
        cli(*asked, corpus).refused("no index or map")
        cli(*asked, to / "db.idx").refused("the input")
        cli(*asked, out / "manifest.json").refused("into the result")


def test_nemos_commands_spare_files_of_their_formats(cli, corpus, tokenizer, tmp_path):
    named = "--tokenizer-library", "huggingface", "--tokenizer-type", tokenizer
    preprocess = "nemo", "preprocess", "--input", corpus, "--output-prefix", tmp_path / "a", *named
    assert cli(*preprocess).code == cli(*preprocess).code == 0
    (data := tmp_path / "a_text_document.bin").write_bytes(data.read_bytes()[::-1])
    faiss.write_index(faiss.IndexFlatIP(32), str(own := tmp_path / "own.faiss"))
    before = contents(tmp_path)
    cli(*preprocess).refused("no dataset that Nearfield wrote")
    cli("nemo", "build-index", "--input_file", data, "--output_file", own).refused(own)
    assert contents(tmp_path) == before


def test_gc_spares_a_users_files_among_the_snapshots(neighbors, cli, tmp_path):
    assert neighbors(np.eye(3), None).code == 0
    (notes := tmp_path / "map" / "snapshots" / "notes.json").write_text("{}")
    cli("gc", tmp_path / "map")
    assert notes.exists()


def test_no_job_starts_inside_a_result(neighbors):
    assert neighbors(np.eye(3), None).code == 0
    neighbors(np.eye(3), None, out="map/tmp").refused("into the result")


def test_nearfields_home_makes_no_result_of_the_folder_above(knn, corpus, tmp_path):
    (tmp_path / ".nearfield").mkdir()
    assert knn(tmp_path / "*.jsonl", tmp_path / "map").json["documents"] == 20


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(neighbors, monkeypatch, tmp_path, number):
    def refuse(*_):
        raise OSError(number, "not here")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", refuse)
        neighbors(np.eye(3), None).refused(tmp_path / "map", "no file locks")


def test_an_id_cannot_forge_a_row(batches, knn, cli, tmp_path):
    forged = "a\n0\t0\tforged"
    (tmp_path / "m.csv").write_text(f'id,duration\n"{forged}",1\nb,2\n')
    assert batches(tmp_path / "m.csv").code == 0
    rows = cli("trace", tmp_path / "plan", "--step", 0).out.splitlines()
    assert len(rows) == 3 and len({row.count("\t") for row in rows}) == 1
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", {forged: "x", "b": "y"})
    assert knn(corpus, tmp_path / "map").code == 0
    assert r"document a\n0\t0\tforged" in cli("show", tmp_path / "map", 0).out
