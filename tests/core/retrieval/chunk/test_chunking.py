import gzip
import json
import math

import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from nearfield.core.models.locating import locate_tokenizer
from nearfield.core.retrieval.chunk.chunking import Chunker, chunk_spans
from nearfield.core.text.tokenizer import load_tokenizer
from nearfield.storage import InputError


@given(st.integers(0, 300), st.integers(1, 70), st.integers(1, 70))
def test_spans_cover_a_document_with_no_chunk_to_spare(tokens, size, stride):
    stride = min(stride, size)
    spans = chunk_spans(tokens, size, stride).tolist()
    assert {n for start, stop in spans for n in range(start, stop)} == set(range(tokens))
    assert [start for start, _ in spans] == [n * stride for n in range(len(spans))]
    assert all(stop - start == size and stop < tokens for start, stop in spans[:-1])
    assert len(chunk_spans(tokens, size, size)) == math.ceil(tokens / size)


@pytest.fixture(
    scope="module",
    params=[tiny.byte_level_tokenizer, tiny.sentencepiece_model, tiny.byte_fallback_tokenizer],
)
def any_tokenizer(request, tmp_path_factory):
    return load_tokenizer(request.param(tmp_path_factory.mktemp("tokenizer")))


@settings(max_examples=60)
@given(text=st.text("abé漢字🙂", min_size=1, max_size=30), size=st.integers(1, 9))
def test_no_chunk_holds_half_a_character(any_tokenizer, text, size):
    [document] = Chunker(any_tokenizer, size, size, False).chunk([text])
    assert all(part in text for part in document.texts)
    # Each edge between chunks can cut one character at most.
    assert len("".join(document.texts)) >= len(text) - (len(document.texts) - 1)


def test_a_replacement_character_in_the_corpus_is_kept(any_tokenizer):
    text = "\ufffda\x00\xad漢\ufffd"
    assert Chunker(any_tokenizer, 99, 99, False).chunk([text])[0].texts == [text]


def test_tokens_and_texts_equal_the_tokenizers_own(tokenizer):
    texts = list(tiny.documents(5).values())
    own = AutoTokenizer.from_pretrained(tokenizer)
    chunked = Chunker(load_tokenizer(tokenizer), 16, 8, False).chunk(texts)
    for text, document in zip(texts, chunked, strict=True):
        ids = own(text)["input_ids"]
        assert document.tokens.tolist() == ids
        assert document.texts == [own.decode(ids[n : n + 16]) for n in range(0, len(ids) - 8, 8)]


def test_only_append_eod_writes_the_end_token(tokenizer):
    loaded = load_tokenizer(tokenizer)
    document, empty = Chunker(loaded, 99, 99, True).chunk(["a <eod> b", ""])
    assert document.tokens.tolist().index(loaded.end_of_document) == len(document.tokens) - 1
    assert document.texts == ["a <eod> b"]
    assert len(empty.tokens) == len(empty.texts) == 0


def test_append_eod_needs_an_end_token(tmp_path):
    with pytest.raises(InputError, match="--append-eod"):
        Chunker(load_tokenizer(tiny.byte_fallback_tokenizer(tmp_path)), 8, 8, True)


def test_a_tokenizer_written_in_python(tmp_path):
    from transformers import ByT5Tokenizer

    ByT5Tokenizer().save_pretrained(tmp_path)
    loaded = load_tokenizer(locate_tokenizer(str(tmp_path)))
    assert Chunker(loaded, 4, 4, False).chunk(["abc漢def"])[0].texts == ["abc", "de", "f"]


def test_real_corpus_has_the_published_counts(shared_data):
    with gzip.open(shared_data / "text" / "peps.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    gpt2 = load_tokenizer(locate_tokenizer("openai-community/gpt2"))
    documents = Chunker(gpt2, 64, 64, False).chunk(texts)
    assert sum(len(document.tokens) for document in documents) == 3_862_593
    assert sum(len(document.texts) for document in documents) == 60_703
    for text, document in zip(texts, documents, strict=True):
        assert all(part in text for part in document.texts)
