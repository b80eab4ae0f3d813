import json
import sys

import pyarrow.parquet as pq
import pytest
from test_corpus_files import read, read_one

from nearfield.storage import InputError, open_result
from nearfield.storage.formats.text_files import SAMPLE_BYTES

WESTERN = ["é “naïve” € café", "Zoë paid £5", "déjà vu", "Größe", "São João", "1½ cups at 20°C"]
OTHERS = {
    "cp1251": "Привет мир, как дела у тебя сегодня",
    "cp1250": "Zażółć gęślą jaźń. Wczoraj było bardzo gorąco, więc poszliśmy nad rzekę.",
    "shift_jis": "これは日本語の文章です。",
    "gbk": "这是一个中文句子，用来测试。",
}


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(("encoding", "text"), [*(("cp1252", t) for t in WESTERN), *OTHERS.items()])
def test_a_code_page_is_detected_and_named(encoding, text, name, tmp_path, caplog):
    content = text if name == "a.txt" else f'id,text\n1,"{text}"\n'
    assert read_one(tmp_path, name, content) == [text]
    assert not caplog.text
    assert read_one(tmp_path, name, content.encode(encoding)) == [text]
    assert "is not UTF-8, and is read as" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["hello world", "Привет мир как дела", "“Yes,” she said"])
def test_wide_encodings_without_a_mark(text, encoding, tmp_path):
    assert read_one(tmp_path, "a.txt", text.encode(encoding)) == [text]


@pytest.mark.parametrize("before", [0, 200_000])
@pytest.mark.parametrize("text", ["„Viel Spaß“ sagte er", "«\xa0un café\xa0»"])
def test_windows_1252_that_is_utf_8_by_accident(text, before, tmp_path):
    text = "über " + "x" * before + text
    assert read_one(tmp_path, "a.txt", text.encode("cp1252")) == [text]


@pytest.mark.parametrize("line", [1, 3])
@pytest.mark.parametrize("padding", [0, SAMPLE_BYTES])
def test_a_stray_byte_spoils_its_own_record_alone(line, padding, tmp_path):
    texts = ["plain", "x" * padding, "plain", "ɔ 腓"]
    lines = [json.dumps({"text": text}, ensure_ascii=False).encode() for text in texts]
    lines[line - 1] = b'{"text": "caf\xe9"}'
    with pytest.raises(InputError, match=f"line {line}: .*--encoding"):
        read_one(tmp_path, "a.jsonl", b"\n".join(lines))
    del texts[line - 1]
    assert [text for _, text in read(tmp_path / "a.jsonl", skipped=tmp_path / "bad")] == texts
    assert pq.read_table(tmp_path / "bad")["line"].to_pylist() == [line]


def test_an_ascii_sample_means_utf_8(tmp_path):
    text = "x" * SAMPLE_BYTES + "\nand\ncafé"
    assert read_one(tmp_path, "a.txt", text) == [text]
    with pytest.raises(InputError, match=r"line 3 .*--encoding"):
        read_one(tmp_path, "a.txt", text.encode("cp1252"))
    assert read_one(tmp_path, "a.txt", text.encode("cp1252"), encoding="cp1252") == [text]


@pytest.mark.parametrize("text", ["plain", "é" * SAMPLE_BYTES, "x" + "é" * SAMPLE_BYTES], ids=len)
def test_utf_8_needs_no_detector_wherever_its_sample_ends(text, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert read_one(tmp_path, "a.txt", text) == [text]
    assert read_one(tmp_path, "a.txt", text.encode("utf-8-sig")) == [text]


def test_a_last_byte_is_not_taken_for_a_cut_character(tmp_path):
    assert read_one(tmp_path, "a.txt", "un café".encode("cp1252")) == ["un café"]


def test_a_stray_unit_in_utf_16_has_a_line(tmp_path):
    content = '{"text": "a"}\n{"text": "\ud83d b"}'.encode("utf-16", "surrogatepass")
    with pytest.raises(InputError, match=r"line 2: .*--encoding"):
        read_one(tmp_path, "a.jsonl", content)


@pytest.mark.usefixtures("direct")
def test_every_job_takes_an_encoding(index, batches, mmlu, cli, tokenizer, tmp_path):
    """In EBCDIC, which is never detected."""

    def saved(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode("cp500"))
        return path

    flag, corpus = ("--encoding", "cp500"), saved("a.jsonl", '{"text": "é"}')
    assert index(corpus, tmp_path / "index", *flag).code == 0
    assert open_result(tmp_path / "index").chunk(0).text == "é"
    assert index(corpus, tmp_path / "index", "--dry-run", *flag).json["chunks"] == 1
    assert batches(saved("t.csv", "id,duration\né,1"), *flag).json["utterances"] == 1
    data = saved("data/law_test.csv", "q,a,b,c,d,A").parent
    assert mmlu("--data", data, "--shots", 0, *flag).json["questions"] == 1
    flags = "--tokenizer-library", "huggingface", "--tokenizer-type", tokenizer, *flag
    command = "nemo", "preprocess", "--input", corpus, "--output-prefix", tmp_path / "d", *flags
    assert cli(*command, "--json").json["datasets"][0]["documents"] == 1
    index(corpus, tmp_path / "index", "--encoding", "zip").refused("--encoding zip", "no such")
