"""Files that could be misread without a word."""

import gzip
import shutil

import pytest
import tiny
from test_corpus_files import parquet, read, read_one

from nearfield.core.benchmarks.items.mmlu import read_benchmark
from nearfield.core.corpus.files import corpus_files
from nearfield.core.corpus.settings import ReadingSettings
from nearfield.flows.scheduling.job_file import read_jobs
from nearfield.storage import InputError
from nearfield.storage.corpus.chunks import Vocabulary
from nearfield.storage.nemo.dataset_writer import dataset_writer
from nearfield.storage.speech.manifests import listings
from nearfield.storage.warning_log import collecting_warnings


@pytest.mark.parametrize(
    "title", ["Document,Q3 export\nAuthor,Ann\n\n", "Text\n", "Exported,2024\n", '"Body, all"\n']
)
def test_a_title_is_not_taken_for_the_header(title, tmp_path):
    assert read_one(tmp_path, "a.csv", f"{title}id,text\n1,one\n2,two") == ["one", "two"]


@pytest.mark.parametrize(
    "table",
    [
        "1,article,one\n2,blog,two",
        "word\nhead\nbody\nleg",
        "id,kind,about\r\r\na,text,one\r\r\nb,image,two",
    ],
)
def test_a_table_with_no_text_column(table, tmp_path):
    with pytest.raises(InputError, match="no column 'text'"):
        read_one(tmp_path, "a.csv", table)


def test_a_header_inside_a_cell_is_text(tmp_path):
    assert read_one(tmp_path, "a.csv", 'body\nx\n"so:\nid,text\n"') == ["x", "so:\nid,text\n"]


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    texts = ['"It begins', "and goes on", 'to 5"', "last"]
    table = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert read_one(tmp_path, "a.tsv", table) == texts
    assert read_one(tmp_path, "a.tsv", 'id\ttext\n1\t"a\tb\nc"\n') == ["a\tb\nc"]


def test_joined_tables_and_padded_or_absent_ids(tmp_path):
    (tmp_path / "a.csv").write_text("\ufeffid,text\nk1  ,a\n\ufeffid,text\n,b\n")
    (tmp_path / "b.jsonl").write_text('{"id": NaN, "text": "c"}')
    ids = [name for name, _ in read(tmp_path / "a.csv", tmp_path / "b.jsonl")]
    assert ids == ["k1", "a.csv:4", "b.jsonl:1"]


@pytest.mark.parametrize(
    "content",
    [
        '{"data": [{"text": "one"}]}',
        '{"text": "about", "data": [{"text": "one"}]}',
        '{\n "body": "about",\n "data": [null, {"instruction": "Add", "output": "4"}]\n}',
        '{"data": [{"messages": [{"role": "user", "content": "Hello"}]}]}',
    ],
)
def test_records_inside_one_object_stop_a_run_that_skips_bad_ones(content, tmp_path):
    (tmp_path / "a.json").write_text(content)
    (tmp_path / "b.jsonl").write_text('{"text": "other"}')
    with pytest.raises(InputError, match=r"a.json is one object.*records in 'data'"):
        read(tmp_path, skipped=tmp_path / "skipped")


def test_a_file_of_columns_from_pandas(tmp_path):
    with pytest.raises(InputError, match="orient"):
        read_one(tmp_path, "a.json", '{"text": {"0": "a"}}')


THREAD = '{"text": "b", "replies": [{"text": "c"}]}'


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.jsonl", THREAD, ["b"]),
        ("a.json", f"[{THREAD}]", ["b"]),
        ("a.json", f'{{"text": "a"}}\n{THREAD}', ["a", "b"]),
        ("a.json", '{"text": "a b", "segments": [{"text": " a"}, {"text": " b"}]}', ["a b"]),
        ("a.json", '{"text": "a", "authors": [{"name": "Ann"}], "tags": ["b"]}', ["a"]),
        ("a.json", '{"messages": [{"role": "user", "content": "a"}]}', ["a"]),
        ("a.json", '{"text": null, "body": ""}\n{"text": "a", "body": "b"}', ["", "a"]),
        ("a.parquet", [{"text": "a", "body": "b"}], ["a"]),
    ],
)
def test_records_that_hide_no_documents(name, content, texts, tmp_path):
    content = content if isinstance(content, str) else parquet(content)
    with collecting_warnings() as said:
        assert read_one(tmp_path, name, content) == texts
    assert not said.messages


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", '{"text": "one"}'), ("b.txt", "one"), ("a.csv", "id,text\n1,one")],
)
def test_a_dataset_beside_the_text_that_it_may_be_made_from(name, content, tmp_path):
    with dataset_writer(tmp_path / "a", Vocabulary(9, 8, ""), None) as add:
        add([[1, 2, 3]])
    with collecting_warnings() as said:
        corpus_files([str(tmp_path)], ReadingSettings())
    assert len(read(tmp_path)) == 1 and not said.messages
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"a.bin.*{name}|{name}.*a.bin"):
        read(tmp_path)
    assert len(read(tmp_path / "*.bin", tmp_path / name)) == 2


@pytest.mark.parametrize("header", ["id,text", "instruction,output"])
def test_a_table_of_text_beside_other_records(header, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": "a", "text": "longer than all of the table"}')
    (tmp_path / "b.csv").write_text("id,year\na,1999")
    assert len(read(tmp_path)) == 1
    (tmp_path / "b.csv").write_text(f"{header}\nb,two")
    with pytest.raises(InputError, match=r"b.csv.*a.jsonl.*glob"):
        read(tmp_path)
    assert len(read(tmp_path / "*.jsonl", tmp_path / "*.csv")) == 2


def test_exports_and_notices_in_a_corpus_folder_are_passed_over(cli, built, tmp_path):
    assert cli("export", built, "--to", tmp_path / "map.parquet").code == 0
    assert len(read(tmp_path)) > 20
    for name in ("README.en.md", "LICENSE-MIT.txt", "~$a.txt", "a.txt"):
        (tmp_path / name).write_text("x")
    assert read(tmp_path) == [("a.txt", "x")]


def entries(path, content=None):
    if content:
        path.write_text(content)
    found = (one for listing in listings([str(path)]) for _, one in listing.entries)
    return [one if isinstance(one, str) else (one.id, one.duration) for one in found]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "Path,/data/corpus\nid,duration\na  ,0.298\nb,1.5"),
        ("t.tsv", 'id\tduration\ttext\na\t0,298\t"Hi\nb\t1,5\tthere"'),
        ("t.json", '{"path": "a", "duration": "0,298"}\n{"path": "b", "duration": 1.5}'),
    ],
)
def test_speech_tables(name, content, tmp_path):
    assert entries(tmp_path / name, content) == [("a", 0.298), ("b", 1.5)]
    assert entries(tmp_path / "t.*") == [("a", 0.298), ("b", 1.5)]


@pytest.mark.parametrize("column", ["id", "audio_filepath"])
def test_rows_of_totals(column, tmp_path):
    found = entries(tmp_path / "t.csv", f"{column},duration\ntotal.wav,1\nGrand Total:,1")
    assert found == [("total.wav", 1), "it is a row of totals; remove it"]


def test_a_kaldi_key_with_two_values(tmp_path):
    (tmp_path / "wav.scp").write_text("a a.wav\n\ufeffb b.wav")
    (tmp_path / "utt2dur").write_text("a 1\na 9\nb 2\nb 2")
    assert entries(tmp_path) == ["'a' has a second value in utt2dur, line 2", ("b", 2)]


def test_a_start_and_end_that_are_not_the_whole_file(batches, direct, tmp_path):
    import soundfile

    length = soundfile.info(tiny.speech_corpus(tmp_path, 1).parent / "clips" / "0.wav").duration
    (table := tmp_path / "t.csv").write_text(f"path,start,end\nclips/0.wav,7,{7 + length}")
    assert batches(table).json["utterances"] == 1
    table.write_text("path,start,end\nclips/0.wav,7,7.05")
    batches(table).refused("line 2", "--start-field")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("label,question,A,B,C,D,answer", "could be the answer"),
        ("prompt,question,A,B,C,D,answer", "could be the question"),
        ("question,A,B,C,hint,note,answer", "four choices"),
    ],
)
def test_mmlu_columns_in_doubt(header, cause, tmp_path):
    (tmp_path / "law_test.csv").write_text(f"{header}\nB,q,a,b,c,d,A")
    with pytest.raises(InputError, match=cause):
        read_benchmark(tmp_path)


def test_mmlu_choices_that_look_like_a_header(tmp_path):
    (tmp_path / "law_test.csv").write_text("Which?,input,output,label,loss,A\nq,a,b,c,d,B")
    assert [one.text for one in read_benchmark(tmp_path).test["law"]] == ["Which?", "q"]


def test_no_mmlu_subject_vanishes(questions, tmp_path, caplog):
    plain = shutil.copytree(questions, tmp_path / "data") / "test" / "anatomy_test.csv"
    plain.with_suffix(".csv.gz").write_bytes(gzip.compress(plain.read_bytes()))
    with pytest.raises(InputError, match="anatomy twice"):
        read_benchmark(tmp_path / "data")
    plain = plain.rename(plain.with_name("anatomy_test (1).csv"))
    assert read_benchmark(tmp_path / "data") == read_benchmark(questions)
    assert "anatomy_test (1).csv' is passed over" in caplog.text
    plain.rename(plain.with_name("law_test (1).csv"))
    for data in (tmp_path / "data", shutil.make_archive(tmp_path / "a", "tar", tmp_path / "data")):
        with pytest.raises(InputError, match=r"law_test \(1\).csv' would be left out"):
            read_benchmark(tmp_path / data)


def test_a_job_file_as_people_type_it(tmp_path):
    job = "Jobs:\n Nightly:\n  Flow: batches\n  parameters:\n   manifests: m\n   out: 2024-01-05\n"
    (path := tmp_path / "jobs.yaml").write_text(job + "   settings: {Max-Duration: 9}\n")
    parameters = read_jobs(path)["Nightly"].parameters
    assert parameters["out"] == str(tmp_path / "2024-01-05")
    assert parameters["settings"] == {"max_duration": 9}
    for line, cause in (("  cron: */5 * * * *", "Quote"), ("  flow: knn", "two spellings")):
        path.write_text(job + line)
        with pytest.raises(InputError, match=cause):
            read_jobs(path)
