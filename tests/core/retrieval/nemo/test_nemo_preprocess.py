"""`nemo preprocess`, and tokenised datasets as the input of `knn`."""

import gzip
import json

import oracle
import pytest
import tiny
from transformers import AutoTokenizer

from nearfield.storage import open_result
from nearfield.storage.nemo.datasets import open_dataset

RETRO = ["--dataset-impl", "retmmap", "--need-pad-id", "--chunk_size=16", "--chunk_stride_size=16"]


@pytest.fixture
def preprocess(cli, tokenizer, tmp_path):
    def run(source, *flags, library="huggingface"):
        named = ["--tokenizer-type", tokenizer] if library == "huggingface" else []
        named = tiny.merged([*named, "--tokenizer-library", library], flags)
        return cli(
            "nemo", "preprocess", "--input", source, "--output-prefix", tmp_path / "p", *named
        )

    return run


def documents(prefix):
    dataset = open_dataset(prefix)
    return [dataset.document(number).tolist() for number in range(dataset.documents)]


def test_nemo_reads_the_tokens_that_the_tokenizer_gives(preprocess, nemo, tokenizer, tmp_path):
    texts = tiny.documents(5) | {"empty": "", "special": "an <eod> inside"}
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", texts)
    outcome = preprocess(
        corpus, *RETRO, "--retr", "--append-eod", "--json-key", "text", "id", "--json"
    )
    assert [one["empty_documents"] for one in outcome.json["datasets"]] == [1, 0]
    own = AutoTokenizer.from_pretrained(tokenizer)
    for key, values in (("text", texts.values()), ("id", texts)):
        reader = nemo.MMapRetrievalIndexedDataset(str(tmp_path / f"p_{key}_document"))
        tokens = [[*own(text)["input_ids"], own.eos_token_id] for text in values if text]
        padded = [ids + [len(own)] * (16 - len(ids) % 16) for ids in tokens]
        assert [reader[number].tolist() for number in range(len(reader))] == padded
        assert len(reader.get_chunk(0)) == 32


def test_json_before_a_value_is_still_short_for_json_keys(preprocess, corpus, tmp_path):
    assert "Documents" in preprocess(corpus, "--json", "id").out
    assert len(documents(tmp_path / "p_id_document")) == 20


def test_text_files_and_folders(preprocess, nemo, tokenizer, tmp_path):
    own = AutoTokenizer.from_pretrained(tokenizer)
    (tmp_path / "lines").write_text("  one line \r\n\nanother\n")
    (tmp_path / "in" / "deep").mkdir(parents=True)
    (tmp_path / "in" / "a.json").write_text('{"text": "one line", "id": []}\n')
    (tmp_path / "in" / "deep" / "b.json.gz").write_bytes(gzip.compress(b'{"text": "another"}'))
    for source, flag in (("lines", "--text_file"), ("in", "--preproc-folder")):
        assert preprocess(tmp_path / source, flag, "--workers", 1).code == 0
        reader = nemo.MMapIndexedDataset(str(tmp_path / "p_text_document"), skip_warmup=True)
        assert [own.decode(reader[n].tolist()) for n in range(len(reader))] == [
            "one line",
            "another",
        ]


@pytest.mark.parametrize("flags", [[], ["--keep-newlines"]])
def test_sentences_and_ftfy(preprocess, tokenizer, tmp_path, monkeypatch, flags):
    import nltk

    corpus = tiny.write_corpus(tmp_path / "c.jsonl", {"a": "A cafÃ© opens.\nIt shuts."})
    flags = ["--split-sentences", "--apply-ftfy", *flags]
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setenv("NLTK_DATA", str(tmp_path))
    preprocess(corpus, *flags).refused("punkt_tab")
    (english := tmp_path / "tokenizers" / "punkt_tab" / "english").mkdir(parents=True)
    for name in ("collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab"):
        (english / name).touch()
    assert preprocess(corpus, *flags).code == 0
    dataset, own = (
        open_dataset(tmp_path / "p_text_sentence"),
        AutoTokenizer.from_pretrained(tokenizer),
    )
    first = "A café opens." + "\n" * (len(flags) > 2)
    assert dataset.sizes.tolist() == [len(own(text)["input_ids"]) for text in (first, "It shuts.")]
    assert own.decode(dataset.document(0).tolist()) == first + "It shuts."


@pytest.mark.parametrize("library", ["megatron", "huggingface"])
def test_a_vocabulary_file_is_what_counts(preprocess, model, tmp_path, library):
    (tmp_path / "words").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nsome\nword\n##s\n")
    kind = "BertWordPieceLowerCase" if library == "megatron" else model
    flags = ["--tokenizer-type", kind, "--vocab-file", tmp_path / "words", "--append-eod"]
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", {"a": "Some words else"})
    assert preprocess(corpus, *flags, library=library).code == 0
    assert documents(tmp_path / "p_text_document") == [[5, 6, 7, 1, 3]]


def test_megatrons_bpe_files(preprocess, corpus, tokenizer, tmp_path):
    own = AutoTokenizer.from_pretrained(tokenizer)
    vocabulary, merges = own.backend_tokenizer.model.save(str(tmp_path))
    flags = ["--tokenizer-type", "GPT2BPETokenizer", "--vocab-file", vocabulary]
    preprocess(corpus, *flags, library="megatron").refused("--merge-file")
    assert preprocess(corpus, *flags, "--merge-file", merges, library="megatron").code == 0
    assert (
        documents(tmp_path / "p_text_document") == own([*tiny.documents(20).values()])["input_ids"]
    )


def test_sentencepiece(preprocess, corpus, tmp_path):
    import sentencepiece

    flags = ["--tokenizer-model", tiny.sentencepiece_model(tmp_path)]
    preprocess(corpus, *flags, *RETRO, library="sentencepiece").refused("no pad token")
    assert preprocess(corpus, *flags, library="sentencepiece").code == 0
    own = sentencepiece.SentencePieceProcessor(model_file=str(flags[1]))
    assert documents(tmp_path / "p_text_document") == own.encode([*tiny.documents(20).values()])


@pytest.mark.parametrize(
    "flags",
    [
        ["--tokenizer-library", "yttm"],
        ["--dataset-impl", "lazy"],
        ["--dataset-impl", "retmmap"],
        ["--delimiter", ","],
        ["--tokenizer-model", "x"],
        ["--retrieval-db"],
        ["--keep-newlines"],
        ["--files-filter", "*.txt"],
        ["--json-keys", "absent"],
        ["--chunk_size", 32, "--dataset-impl", "retmmap", "--need-pad-id"],
        ["--no-such-flag"],
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_by_name(preprocess, corpus, tmp_path, flags):
    preprocess(corpus, *flags).refused(flags[0])
    assert [path.name for path in tmp_path.iterdir()] == ["corpus.jsonl"]


def test_a_bad_line_leaves_the_earlier_dataset(preprocess, corpus, tmp_path):
    assert preprocess(corpus).code == 0
    corpus.write_text(json.dumps({"text": "fine"}) + "\n{")
    preprocess(corpus).refused("line 2")
    assert len(documents(tmp_path / "p_text_document")) == 20


@pytest.mark.usefixtures("direct")
class TestAsInput:
    @pytest.mark.parametrize("flags", [[], RETRO, [*RETRO, "--retrieval-db"]])
    @pytest.mark.parametrize("name", ["p_text_document", "p_text_document.idx", "*.bin"])
    def test_the_map_is_that_of_the_text(self, preprocess, knn, corpus, tmp_path, flags, name):
        assert preprocess(corpus, "--append-eod", *flags).code == 0
        assert knn(tmp_path / name, tmp_path / "tokens", "--append-eod").json["documents"] == 20
        assert knn(corpus, tmp_path / "text", "--append-eod").code == 0
        oracle.assert_same_map(open_result(tmp_path / "tokens"), open_result(tmp_path / "text"))

    def test_a_document_is_known_in_a_database_of_text(
        self, preprocess, knn, index, corpus, tmp_path
    ):
        assert preprocess(corpus, *RETRO).code == index(corpus, tmp_path / "db").code == 0
        source, database = tmp_path / "p_text_document", ["--database", tmp_path / "db"]
        assert knn(source, tmp_path / "map", *database, "--dry-run").json["documents"] == 20
        assert knn(source, tmp_path / "map", *database).code == 0
        result = open_result(tmp_path / "map")
        oracle.assert_exact_result(result, *[oracle.document_ids(result)] * 2)

    def test_another_tokenizer_is_refused(self, preprocess, knn, corpus, model, tmp_path):
        assert preprocess(corpus).code == 0
        source, other = tmp_path / "p_text_document", ["--tokenizer", model]
        knn(source, tmp_path / "map", *other).refused("another tokenizer")
        (tmp_path / "p_text_document.idx.nearfield.json").unlink()
        knn(source, tmp_path / "map", *other).refused("token id")
