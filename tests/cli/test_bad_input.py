import shutil

import pytest
import tiny

from nearfield.core.job.output_folder import writing_to
from nearfield.storage import open_result

GOOD = '{"id": 1, "text": "a text that is new"}\n'


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (GOOD + '{"id": 2, "te', [], ["bad.jsonl, line 2", "JSON", "--on-error skip"]),
        (GOOD + '{"id": 2}', [], ["line 2", "--text-field"]),
        (GOOD + GOOD, [], ["line 2", "repeated id '1'", "line 1"]),
        ("", [], ["corpus is empty"]),
        ('{"text": ""}', [], ["all 1 documents are empty"]),
        ("{", ["--on-error", "skip"], ["corpus is empty", "JSON"]),
        (GOOD, ["--model", "./no/such/model"], ["--model", "does not exist"]),
        (GOOD, ["--model", "not a/valid/name"], ["--model not a/valid/name", "hub"]),
        (GOOD, ["--tokenizer", __file__], ["Cannot load --tokenizer"]),
        (GOOD, ["--devices", "cuda:99"], ["--devices cuda:99", "cpu"]),
        (GOOD, ["--devices", "tpu"], ["--devices tpu"]),
        (GOOD, ["--database", "no-such-folder"], ["no-such-folder"]),
        (GOOD, ["--k", "0"], ["--k 0"]),
        (GOOD, ["--k", "many"], ["--k"]),
        (GOOD, ["--stride", "17"], ["--stride 17", "--chunk-size 16"]),
        (GOOD, ["--recall", "1.5"], ["--recall 1.5"]),
        (GOOD, ["--memory", "lots"], ["--memory lots", "8GiB"]),
        (GOOD, ["--memory", "10MB"], ["--memory is too small", "MiB"]),
        (GOOD, ["--faiss-factory", "Flat", "--search", "exact"], ["--search exact"]),
        (GOOD, ["--no-such-flag"], ["--no-such-flag"]),
    ],
)
def test_bad_input_is_refused_before_embedding(knn, cli, built, tmp_path, content, flags, words):
    out = shutil.copytree(built, tmp_path / "map")
    (tmp_path / "bad.jsonl").write_text(content)
    outcome = knn(tmp_path / "bad.jsonl", out, *flags)
    outcome.refused(*words)
    assert outcome.out == ""
    assert len(list((out / "vectors").iterdir())) == len(list((built / "vectors").iterdir()))
    assert open_result(out).snapshot == open_result(built).snapshot
    assert cli("verify", out).code == 0


def test_missing_inputs(knn, tmp_path):
    (tmp_path / "table.xlsx").touch()
    knn(tmp_path / "absent.jsonl", tmp_path / "map").refused("absent.jsonl", "does not exist")
    knn(tmp_path / "*.jsonl", tmp_path / "map").refused("matches no file")
    knn(tmp_path / "table.xlsx", tmp_path / "map").refused("format", ".parquet")
    knn(tmp_path, tmp_path / "map").refused("no corpus files")
    assert not (tmp_path / "map").exists()


def test_someone_elses_folder_is_left_alone(knn, corpus, tmp_path):
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    (theirs / "manifest.json").write_text('{"name": "a web app"}')
    knn(corpus, theirs).refused("did not write", "manifest.json")
    knn(corpus, corpus).refused("is a file")
    assert [path.name for path in theirs.iterdir()] == ["manifest.json"]


def test_an_index_does_not_replace_a_map(index, corpus, built, tmp_path):
    index(corpus, shutil.copytree(built, tmp_path / "map")).refused("holds a map")


def test_a_map_is_not_its_own_database(knn, corpus, built, tmp_path):
    out = shutil.copytree(built, tmp_path / "map")
    knn(corpus, out, "--database", out).refused("--database is the --out folder")


def test_one_writer_at_a_time(knn, tmp_path):
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(2))
    with writing_to(tmp_path / "map"):
        outcome = knn(corpus, tmp_path / "map")
    assert outcome.code == 1
    assert "Another run is writing" in outcome.err
