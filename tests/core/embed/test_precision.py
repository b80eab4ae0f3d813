"""A model runs in half precision only if that gives the vectors of float32."""

import numpy as np
import oracle
import pytest
import tiny
import torch
from backends import every_gpu
from safetensors.torch import load_file, save_file
from test_encoder import TEXTS, lowest_cosine

from nearfield.core.embed.embedding import resolve_embedding
from nearfield.core.embed.loaded import load_encoder
from nearfield.core.embed.loading import load_model
from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")


def edited(folder, ending, edit):
    weights = load_file(path := folder / "model.safetensors")
    save_file({n: edit(t) if n.endswith(ending) else t for n, t in weights.items()}, path)
    return folder


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    """As in EmbeddingGemma, a product passes float16's range before a norm brings it back."""
    folder = tiny.rotary_model(tmp_path_factory.mktemp("overflowing"), "gemma3_text")
    edited(folder, ("q_norm.weight", "k_norm.weight"), lambda weight: weight - 0.8)
    return edited(folder, "down_proj.weight", lambda weight: weight * 5e4)


@pytest.fixture(scope="module")
def delicate(tmp_path_factory):
    """Its words differ by less than 16 bits hold, so it gives finite and wrong vectors."""
    folder = tiny.sentence_model(tmp_path_factory.mktemp("delicate"), architecture="mpnet")
    return edited(folder, "word_embeddings.weight", lambda weight: weight + 1000)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_rotary_frequencies_stay_in_float32(tmp_path, half):
    folder = tiny.rotary_model(tmp_path, "qwen3", dense=True)
    exact, cast = (load_model(folder, one, "cpu") for one in ("float32", half))
    assert {weight.dtype for weight in cast.parameters()} == {getattr(torch, half)}
    torch.testing.assert_close(
        *(model[0].auto_model.rotary_emb.inv_freq for model in (cast, exact)), atol=0, rtol=0
    )


@every_gpu
@pytest.mark.parametrize(
    ("name", "chosen"),
    [("model", "float16"), ("overflowing", "bfloat16"), ("delicate", "float32")],
)
def test_auto_ends_at_a_precision_that_works(request, name, chosen, device):
    folder = request.getfixturevalue(name)
    resolved = resolve_embedding(str(folder), None, "auto", device)
    assert resolved.precision == chosen
    assert lowest_cosine(load_encoder(resolved).encode(TEXTS[-20:]), folder, TEXTS[-20:]) > 0.999


@pytest.mark.parametrize(("name", "said"), [("overflowing", "NaN"), ("delicate", "a cosine of")])
def test_a_named_precision_that_fails_is_refused(request, name, said, knn, corpus, tmp_path):
    flags = "--model", request.getfixturevalue(name), "--precision", "float16"
    knn(corpus, tmp_path / "map", *flags).refused("--precision float16", said, "float32")
    assert not list(tmp_path.glob("map/vectors/*"))


@every_gpu
def test_a_folder_keeps_its_half_precision(index, cli, delicate, corpus, tmp_path, device):
    """One that was built in a precision that fails still answers, and takes no more of it."""
    out, flags = tmp_path / "index", ("--model", delicate, "--devices", device)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearfield.core.embed.loaded.check_precision", lambda *_: None)
        patch.setattr("nearfield.core.embed.precision.fastest_precision", lambda *_: "float16")
        assert index(corpus, out, *flags).code == 0
    load_encoder.cache_clear()
    before = oracle.all_vectors(open_result(out))
    assert index(corpus, out, *flags).json["embedded"] == 0
    found = cli("search", out, "words", "--devices", device)
    assert found.code == 0 and "This folder was built so" in found.err
    tiny.write_corpus(corpus, tiny.documents(20) | {"new": "one more"})
    index(corpus, out, *flags).refused("--precision float16")
    np.testing.assert_array_equal(oracle.all_vectors(open_result(out)), before)
