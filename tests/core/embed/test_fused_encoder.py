"""The encoder's Triton path, on a GPU or in the interpreter, against the model's own forward."""

import numpy as np
import pytest
import tiny
import torch
from backends import INTERPRETED, needs_gpu
from test_encoder import PACKED_MODELS, TEXTS, lowest_cosine
from test_rotary import RULES, SHAPES, USES, attention_by_definition

from nearfield.core.embed.encoder import Encoder
from nearfield.core.embed.loading import load_model
from nearfield.core.embed.packed.packed_bert import PackedBert
from nearfield.storage.ragged import Ragged

triton_bert = pytest.importorskip("nearfield.core.embed.packed.triton_bert")
triton_attention = pytest.importorskip("nearfield.core.embed.packed.triton_attention")

DEVICE = (
    pytest.param("cpu", id="interpreted") if INTERPRETED else pytest.param("cuda", marks=needs_gpu)
)
pytestmark = pytest.mark.parametrize("device", [DEVICE])
SOME_TEXTS = TEXTS[-12:] if INTERPRETED else TEXTS
# The interpreter has no bfloat16.
LOWER_PRECISIONS = ["float16"] if INTERPRETED else ["float16", "bfloat16"]


def fused_encoder(folder, precision, device, prefix=None):
    encoder = Encoder(load_model(folder, precision, device), prefix)
    assert type(encoder.forward).__name__ in ("FusedBert", "FusedRotary")
    return encoder


@pytest.mark.parametrize(("options", "prefix"), PACKED_MODELS)
def test_vectors_equal_encode(tmp_path, options, prefix, device):
    folder = tiny.sentence_model(tmp_path, **options)
    found = fused_encoder(folder, "float32", device, prefix).encode(SOME_TEXTS)
    assert lowest_cosine(found, folder, SOME_TEXTS, prompt=prefix) > 0.99999


@pytest.mark.parametrize("precision", LOWER_PRECISIONS)
def test_lower_precisions_stay_close(model, precision, device):
    found = fused_encoder(model, precision, device).encode(SOME_TEXTS)
    assert lowest_cosine(found, model, SOME_TEXTS) > 0.999


@pytest.mark.parametrize(("architecture", "options"), USES if INTERPRETED else [*USES, *SHAPES])
def test_rotary_vectors_equal_encode(tmp_path, architecture, options, device):
    folder, texts = tiny.rotary_model(tmp_path, architecture, **options), SOME_TEXTS[-100:]
    found = fused_encoder(folder, "float32", device).encode(texts)
    assert lowest_cosine(found, folder, texts) > 0.99999


@pytest.mark.parametrize("precision", LOWER_PRECISIONS)
def test_rotary_lower_precisions_stay_close(tmp_path, precision, device):
    folder = tiny.rotary_model(tmp_path, "qwen3")
    found = fused_encoder(folder, precision, device).encode(SOME_TEXTS)
    assert lowest_cosine(found, folder, SOME_TEXTS) > 0.999


@pytest.mark.parametrize(
    ("heads", "keys", "head", "rule"),
    [(2, 2, 8, RULES[0]), (1, 1, 64, RULES[0]), (2, 1, 256, RULES[1])]
    + [(4, 2, 26, rule) for rule in RULES],
)
def test_attention_stays_within_each_text(heads, keys, head, rule, device):
    lengths = [1, 64, 200, 65, 2, 31]
    projected = torch.randn(sum(lengths), heads + 2 * keys, head, generator=torch.manual_seed(0))
    offsets = torch.tensor([0, *np.cumsum(lengths)], device=device)
    parts = projected.to(device).split([heads, keys, keys], dim=1)
    found = triton_attention.attend(*parts, rule, offsets, max(lengths))
    expected = attention_by_definition(*(part.cpu() for part in parts), rule, lengths)
    torch.testing.assert_close(found.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [1, 312, 1024])
def test_residual_and_norm(width, device):
    values, residual, (weight, bias, *_) = torch.randn(3, 37, width, generator=torch.manual_seed(0))
    norm = torch.nn.LayerNorm(width).requires_grad_(False)
    norm.load_state_dict({"weight": weight, "bias": bias})
    expected = norm(values + residual)
    found = triton_bert.add_norm(values.to(device), residual.to(device), norm.to(device))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("fault", [lambda values, *_: values, None], ids=["wrong", "raising"])
def test_a_kernel_that_fails_its_probe_is_not_used(model, monkeypatch, caplog, fault, device):
    from nearfield.core.embed.packed import fused_bert

    monkeypatch.setattr(fused_bert, "add_norm", fault)
    encoder = Encoder(load_model(model, "float32", device))
    assert isinstance(encoder.forward, PackedBert)
    assert "for embedding failed their check" in caplog.text
    assert lowest_cosine(encoder.encode(TEXTS), model) > 0.99999


@needs_gpu
@pytest.mark.parametrize(("options", "prefix"), PACKED_MODELS)
def test_a_batch_never_waits_for_the_host(tmp_path, options, prefix, device):
    assert_never_waits(fused_encoder(tiny.sentence_model(tmp_path, **options), "float16", device))


@needs_gpu
@pytest.mark.parametrize(("architecture", "options"), USES)
def test_a_rotary_batch_never_waits_for_the_host(tmp_path, architecture, options, device):
    folder = tiny.rotary_model(tmp_path, architecture, **options)
    assert_never_waits(fused_encoder(folder, "float16", device))


def assert_never_waits(encoder):
    forward = encoder.forward
    [batch] = forward.batches(Ragged.of_strings(TEXTS), 1 << 17)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.inference_mode():
            assert len(forward.run(batch)) == len(TEXTS)
    finally:
        torch.cuda.set_sync_debug_mode("default")
