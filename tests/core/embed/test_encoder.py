import threading

import numpy as np
import oracle
import pytest
import tiny
import torch
from backends import needs_gpu
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer

from nearfield.core.embed import encoder as encoder_module
from nearfield.core.embed.encoder import Encoder
from nearfield.core.embed.forward import ModuleForward, StaticForward
from nearfield.core.embed.loading import load_model
from nearfield.core.embed.packed.packed_bert import PackedBert
from nearfield.core.embed.packed.packing import fill_batches
from nearfield.core.models.fingerprints import model_fingerprint
from nearfield.core.models.locating import locate_model
from nearfield.storage import InputError, NearfieldError
from nearfield.storage.ragged import Ragged

TEXTS = [*tiny.documents(150, words=(1, 70)).values(), "", "  ", "UPPER case", "漢字 [SEP] é\n"]
PACKED_MODELS = [
    ({}, None),
    ({"pooling": "cls", "dense": True}, "query: "),
    ({"pooling": "max", "architecture": "roberta"}, None),
    ({"prompt": "a type of ", "include_prompt": False}, None),
    ({"prompt": "a type of "}, ""),
]


def lowest_cosine(found, folder, texts=TEXTS, **options):
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts, **options)
    return (oracle.unit(found) * oracle.unit(expected)).sum(axis=1).min()


@pytest.mark.parametrize(
    ("options", "prefix", "path"),
    [
        *((*model, PackedBert) for model in PACKED_MODELS),
        ({"architecture": "mpnet", "pooling": "lasttoken"}, None, ModuleForward),
        ({"architecture": "mpnet", "prompt": "a b ", "include_prompt": False}, None, ModuleForward),
    ],
)
def test_vectors_equal_encode(tmp_path, options, prefix, path):
    folder = tiny.sentence_model(tmp_path, **options)
    encoder = Encoder(load_model(folder, "float32", "cpu"), prefix)
    found = encoder.encode(TEXTS)
    assert isinstance(encoder.forward, path)
    assert found.dtype == np.float16
    assert np.linalg.norm(found.astype(float), axis=1) == pytest.approx(1, abs=1e-3)
    assert lowest_cosine(found, folder, prompt=prefix) > 0.99999


def test_static_embeddings(tmp_path, tokenizer):
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    static = StaticEmbedding(Tokenizer.from_file(str(tokenizer / "tokenizer.json")), None, 16)
    SentenceTransformer(modules=[static]).save(str(tmp_path), create_model_card=False)
    encoder = Encoder(load_model(locate_model(str(tmp_path)), "float32", "cpu"))
    assert isinstance(encoder.forward, StaticForward)
    assert lowest_cosine(encoder.encode(TEXTS[:99]), tmp_path, TEXTS[:99]) > 0.99999


@pytest.mark.parametrize(
    ("precision", "device"),
    [
        ("bfloat16", "cpu"),
        ("float16", "cpu"),
        pytest.param("float16", "cuda:0", marks=needs_gpu),
    ],
)
def test_lower_precisions_stay_close(model, precision, device):
    loaded = load_model(model, precision, device)
    assert loaded.dtype == getattr(torch, precision)
    assert lowest_cosine(Encoder(loaded).encode(TEXTS), model) > 0.99


def test_a_changed_layer_takes_the_models_own_path(model):
    loaded = load_model(model, "float32", "cpu")
    loaded[0].auto_model.encoder.layer[0].intermediate.register_forward_hook(lambda *a: -a[2])
    assert isinstance(Encoder(loaded).forward, ModuleForward)


def limit_memory(encoder, monkeypatch, tokens):
    run = encoder.forward.run

    def limited(batch):
        if batch.tokens > tokens:
            raise torch.OutOfMemoryError
        return run(batch)

    monkeypatch.setattr(encoder.forward, "run", limited)


def test_out_of_memory_halves_the_batch(model, monkeypatch):
    encoder = Encoder(load_model(model, "float32", "cpu"))
    limit_memory(encoder, monkeypatch, 200)
    assert lowest_cosine(encoder.encode(TEXTS), model) > 0.99999
    assert 50 < encoder.batch_tokens <= 256


def test_no_memory_for_one_text_is_an_error(model, monkeypatch):
    encoder = Encoder(load_model(model, "float32", "cpu"))
    limit_memory(encoder, monkeypatch, 10)
    with pytest.raises(NearfieldError, match="single chunk"):
        encoder.encode(TEXTS)


def test_nan_is_an_error(model):
    loaded = load_model(model, "float32", "cpu")
    loaded[0].auto_model.embeddings.LayerNorm.weight.data[0] = torch.nan
    with pytest.raises(NearfieldError, match="NaN"):
        Encoder(loaded).encode(TEXTS)


def test_tokenising_overlaps_the_model(model, monkeypatch):
    monkeypatch.setitem(encoder_module._WINDOW_TEXTS, "cpu", 80)
    encoder = Encoder(load_model(model, "float32", "cpu"))
    run, batches = encoder.forward.run, encoder.forward.batches
    second_window = threading.Event()

    def tokenise(texts, tokens):
        if texts.strings()[0] == TEXTS[80]:
            second_window.set()
        return batches(texts, tokens)

    def run_after_second_window(batch):
        assert second_window.wait(20)
        return run(batch)

    monkeypatch.setattr(encoder.forward, "batches", tokenise)
    monkeypatch.setattr(encoder.forward, "run", run_after_second_window)
    assert lowest_cosine(encoder.encode(TEXTS), model) > 0.99999


def test_one_long_text_does_not_pad_the_others(tmp_path, monkeypatch):
    folder = tiny.sentence_model(tmp_path, architecture="mpnet", window=4000)
    model, padded = load_model(folder, "float32", "cpu"), []
    preprocess, forward = model.preprocess, Encoder(model).forward

    def noting(*arguments, **options):
        features = preprocess(*arguments, **options)
        padded.append(features["input_ids"].numel())
        return features

    monkeypatch.setattr(model, "preprocess", noting)
    batches = forward.batches(Ragged.of_strings([*TEXTS, "a " * 5000, *TEXTS]), 1024)
    assert sum(len(batch.rows) for batch in batches) == 2 * len(TEXTS) + 1
    assert max(padded) < 20 * 4000


@given(st.lists(st.integers(0, 90), max_size=60), st.integers(1, 200))
def test_batches_hold_each_text_once_within_the_budget(lengths, budget):
    lengths = np.array(lengths, np.int64)
    batches = fill_batches(lengths, budget)
    assert sorted(row for rows in batches for row in rows) == np.flatnonzero(lengths).tolist()
    assert all(len(rows) == 1 or lengths[rows].sum() <= budget for rows in batches)


def test_fingerprint_follows_the_weights_and_not_the_place(tmp_path):
    one, same, other = (tiny.sentence_model(tmp_path / n, seed=n == "c") for n in "abc")
    (same / "README.md").write_text("notes")
    (same / "pytorch_model.bin").write_text("never read beside safetensors")
    assert model_fingerprint(one) == model_fingerprint(same) != model_fingerprint(other)


def test_broken_weights_are_refused(tmp_path):
    folder = tiny.sentence_model(tmp_path)
    (folder / "model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(InputError, match="Cannot load --model"):
        load_model(folder, "float32", "cpu")
