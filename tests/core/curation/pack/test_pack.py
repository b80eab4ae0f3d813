"""The tokens, their order and their files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import tiny
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from nearfield.core.curation.pack import tokenizing

TEXTS = tiny.documents(300) | {"odd": " Déjà  vu 漢字 🙂\r\n\tx\0y ", "spelt": "a <eod> b"}


def words_tokenizer(folder, size, template=None):
    vocabulary = {
        word: n for n, word in enumerate(["<s>", "</s>", *(f"w{n}" for n in range(2, size))])
    }
    backend = Tokenizer(models.WordLevel(vocabulary, "w2"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if template:
        backend.post_processor = processors.TemplateProcessing(template, None, [("<s>", 0)])
    saved = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    saved.save_pretrained(folder)
    return folder


def test_megatron_reads_each_document_once_and_shuffled(
    pack, write, own_ids, megatron, small_parts
):
    packed = pack(write("corpus.jsonl", TEXTS))
    dataset, names = megatron.IndexedDataset(packed.summary["train"]), packed.names()
    assert sorted(names) == sorted(TEXTS)
    assert abs(np.corrcoef(range(len(names)), list(map(list(TEXTS).index, names)))[0, 1]) < 0.2
    assert [dataset[n].tolist() for n in range(len(dataset))] == [own_ids(TEXTS[n]) for n in names]
    assert dataset.index.dtype == np.uint16
    assert dataset.document_indices.tolist() == list(range(len(TEXTS) + 1))
    assert packed.summary["tokens"] == dataset.sequence_lengths.sum()


@pytest.mark.parametrize("size, dtype", [(1 << 16, np.uint16), ((1 << 16) + 1, np.int32)])
def test_the_type_holds_the_last_id(size, dtype, pack, write, megatron, tmp_path):
    folder = words_tokenizer(tmp_path / "words", size)
    packed = pack(write("a.jsonl", {"a": f"w{size - 1} w7"}), "--tokenizer", folder)
    dataset = megatron.IndexedDataset(packed.summary["train"])
    assert (dataset[0].tolist(), dataset[0].dtype) == ([size - 1, 7, 1], dtype)


def test_a_text_starts_as_its_tokenizer_starts_it(pack, write, tmp_path):
    folder = words_tokenizer(tmp_path / "words", 9, "<s> $A")
    words = write("a.jsonl", {"a": "w3 w4"}), "--tokenizer", folder
    assert pack(*words).tokens().tolist() == [0, 3, 4, 1]
    assert pack(*words, "--start-token", "none", "--end-token", "w8").tokens().tolist() == [3, 4, 8]


def test_a_spelt_special_token_is_text_unless_asked(pack, write, tokenizer):
    path, own = write("a.jsonl", {"a": "a <eod> b"}), AutoTokenizer.from_pretrained(tokenizer)
    assert own.decode(pack(path).tokens(), skip_special_tokens=True) == "a <eod> b"
    assert pack(path, "--parse-special").tokens()[:-1].tolist() == own.encode("a <eod> b")


def test_a_tokenizer_with_no_end_needs_one_named(attempt, pack, corpus, tokenizer):
    words = corpus, "--tokenizer", tokenizer / "tokenizer.json"
    attempt(*words).refused("--end-token", "<eod>")
    attempt(*words, "--end-token", "<none>").refused("<none> is not in the vocabulary")
    assert pack(*words, "--end-token", "<eod>").files() == pack(corpus, out="whole").files()


def test_a_sentencepiece_model_gives_its_own_ids(pack, write, tmp_path):
    own = sentencepiece.SentencePieceProcessor(str(path := tiny.sentencepiece_model(tmp_path)))
    packed = pack(write("a.jsonl", TEXTS), "--tokenizer", path, "--start-token", "<s>")
    assert packed.documents() == {
        name: own.encode(text, add_bos=True, add_eos=True) for name, text in TEXTS.items()
    }


def test_only_a_records_own_text_is_tokenised(pack, write, own_ids):
    task = {"instruction": "Say it.", "input": "Now.", "output": "It."}
    records = [{"id": "a", "text": "The text.", "prompt": "Write it."}, {"id": "b", "text": ""}]
    packed = pack(write("a.jsonl", [*records, {"id": "c", "text": "Say it. Now. It."} | task]))
    assert packed.documents() == {"a": own_ids("The text."), "c": own_ids("Say it. Now. It.")}
    assert packed.left_out() == {"b": "empty"}


def test_the_table_leads_to_each_file_and_line(pack, write, own_ids, small_parts):
    halves = [[{"text": text} for text in tiny.documents(200, n).values()] for n in range(2)]
    rows = pack(write("a/x.jsonl", halves[0]), write("b/x.jsonl", halves[1])).rows()
    assert len({row["document_id"] for row in rows}) == 400
    for row in rows:
        line = Path(row["file"]).read_text().splitlines()[row["line"] - 1]
        assert row["ids"] == own_ids(json.loads(line)["text"])
        assert row["document_id"] == f"{row['source']}:{row['line']}"


def test_a_shells_glob_is_one_source(pack, write):
    paths = [write(f"{n}.jsonl", tiny.documents(n % 3, n)) for n in range(30)]
    assert [*pack(*paths).summary["by_source"]] == ["30 inputs"]
    assert [*pack(*paths[:3]).summary["by_source"]] == ["1.jsonl", "2.jsonl"]


def test_parts_blocks_and_workers_change_nothing(pack, write, request, monkeypatch):
    words = [write("a.jsonl", TEXTS), write("b.jsonl", tiny.documents(30, 1)), "--weights", "1,1"]
    words += ["--tokens", "40k", "--sequence-length", 64, "--validation", 0.1]
    monkeypatch.setattr("nearfield.storage.packed.files._GROUP_ROWS", 100)
    whole = pack(*words).files()
    assert pack(*words, "--seed", 1, out="other").files()["train.bin"] != whole["train.bin"]
    request.getfixturevalue("small_parts")
    monkeypatch.setattr("nearfield.core.curation.pack.writing._MOST_BLOCK_BYTES", 9_000)
    assert pack(*words, out="small").files() == whole
    on_workers = pack(*words, "--workers", 2, out="workers").files()
    assert on_workers["train.bin"] == whole["train.bin"]


def test_nothing_is_tokenised_twice(pack, cli, write, monkeypatch):
    records = [{"text": text, "kind": len(text) % 2} for text in TEXTS.values()]
    first, stored, store = write("a.jsonl", records), [], tokenizing._store
    monkeypatch.setattr(tokenizing, "_store", lambda *a: stored.append(a[1].source) or store(*a))
    pack(first)
    pack(first, "--seed", 3, "--mix-by", "kind", "--sequence-length", 32, "--validation", 0.1)
    packed = pack(first, write("b.jsonl", tiny.documents(5, 1)))
    assert stored == ["a.jsonl", "b.jsonl"]
    assert not list(packed.folder.glob("validation.*"))
    assert cli("verify", packed.folder).code == 0


def test_files_are_written_again_only_if_they_must_be(pack, corpus):
    before = (packed := pack(corpus)).files()
    inode = (data := packed.folder / "train.bin").stat().st_ino
    pack(corpus)
    assert data.stat().st_ino == inode
    data.write_bytes(before["train.bin"][::-1])
    assert pack(corpus).files() == before
    moved = corpus.rename(corpus.with_name("moved.jsonl"))
    assert {row["file"] for row in pack(moved).rows()} == {str(moved)}


def test_a_file_of_the_users_is_not_replaced(attempt, pack, corpus):
    (own := pack(corpus).folder / "validation.bin").write_text("mine")
    attempt(corpus, "--validation", 0.2).refused(own)
    assert own.read_text() == "mine"


def test_the_order_of_order_stays_and_curate_agrees(
    pack, attempt, cli, write, model, tokenizer, tmp_path
):
    texts = tiny.documents(40)
    source = write("a.jsonl", texts | {f"{name}-copy": texts[name] for name in list(texts)[::2]})
    ordered = tmp_path / "ordered"
    assert cli("order", source, "--out", ordered, "--model", model, "--devices", "cpu").code == 0
    lines = b"".join(path.read_bytes() for path in sorted(ordered.glob("corpus/*"))).splitlines()
    order = [json.loads(line)["id"] for line in lines]
    assert pack(ordered).names() == order != pack(ordered, "--order", "shuffled").names()
    twice = pack(ordered, "--tokens", 2 * pack(ordered).summary["tokens"])
    assert twice.names() == order + order
    attempt(ordered, source).refused("--order kept")

    single = pack(ordered, "--tokens", "6k", "--validation", 0.2, "--sequence-length", 128).files()
    last = {"tokenizer": str(tokenizer), "tokens": 6000, "validation": 0.2, "sequence_length": 128}
    steps = [{"order": {"model": str(model)}}]
    pipeline = {"sources": {"a": {"inputs": [str(source)]}}, "steps": steps, "pack": last}
    (path := tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
    assert cli("curate", path, "--out", tmp_path / "both", "--devices", "cpu", "--json").json
    for name in ("train.bin", "validation.bin"):
        assert (tmp_path / "both" / name).read_bytes() == single[name]
    assert pack(tmp_path / "both").names() == order


def test_plain_text_imports_neither_torch_nor_transformers(corpus, tokenizer, tmp_path):
    words = ["pack", corpus, "--out", tmp_path / "out", "--tokenizer", tokenizer, "--no-server"]
    code = f"import sys, nearfield.cli.main as m; assert not m.main({list(map(str, words))}); "
    code += "assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
