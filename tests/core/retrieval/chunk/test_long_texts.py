from pydoc_data.topics import topics

import numpy as np
import pytest
import tiny

from nearfield.core.retrieval.chunk import chunking
from nearfield.core.text.tokenizer import load_tokenizer

TEXT = topics["types"] + "漢字、" * 2000 + "=" * 3000 + topics["string-methods"]


@pytest.mark.parametrize("kind", ["byte_level_tokenizer", "sentencepiece_model", "sentence_model"])
def test_a_document_in_parts_gets_the_chunks_of_the_whole(kind, tmp_path, monkeypatch):
    tokenizer = load_tokenizer(getattr(tiny, kind)(tmp_path))
    chunker = chunking.Chunker(tokenizer, 16, 12, append_eod=True)
    expected = chunker.chunk(["short", TEXT, "end"])
    monkeypatch.setattr(chunking, "_BATCH_BYTES", 500)
    monkeypatch.setattr(chunking, "_LONG_CHARACTERS", 1000)
    monkeypatch.setattr("nearfield.core.text.tokenizer._BLOCK_TOKENS", 500)
    monkeypatch.setattr(chunking, "PART_CHARACTERS", 1500)
    assert len(list(chunking.parts_of(TEXT, tokenizer))) > 30
    for found, whole in zip(chunker.chunk(["short", TEXT, "end"]), expected, strict=True):
        np.testing.assert_array_equal(found.tokens, whole.tokens, strict=True)
        assert found.texts == whole.texts
