"""ModernBERT, Qwen, Gemma and their like on packed texts, against the model's own `encode`."""

import numpy as np
import pytest
import tiny
import torch
from backends import GPUS
from test_encoder import TEXTS, lowest_cosine

from nearfield.core.embed.encoder import Encoder
from nearfield.core.embed.forward import ModuleForward
from nearfield.core.embed.loading import load_model
from nearfield.core.embed.packed.attention import UNBOUNDED, Attention, attend
from nearfield.core.embed.packed.packed_rotary import PackedRotary
from nearfield.core.embed.packed.rotary_network import ARCHITECTURES

MIXED = [*TEXTS[-30:], *tiny.documents(3, words=(100, 200)).values()]
BOTH_WAYS = {"use_bidirectional_attention": True, "attn_logit_softcapping": 2.0}
LINEAR = {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}
USES = [
    ("modernbert", {"shape": {"norm_bias": True, "attention_bias": True, "mlp_bias": True}}),
    ("qwen3", {"pooling": "lasttoken", "padding_side": "left", "prompt": "a type of "}),
    ("gemma3_text", {"shape": BOTH_WAYS, "dense": True, "prompt": "a ", "include_prompt": False}),
    ("gemma2", {"pooling": "weightedmean", "padding_side": "left"}),
]
SHAPES = [
    ("modernbert", {"pooling": "cls"}),
    ("eurobert", {}),
    ("llama", {"shape": {"rope_parameters": LINEAR}}),
    ("mistral", {}),
    ("mistral", {"shape": {"is_causal": False}}),
    ("qwen2", {"shape": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}}),
    ("qwen3", {"shape": {"is_causal": False}, "pooling": "max"}),
    ("gemma", {}),
    ("gemma3_text", {"shape": {"sliding_window": 100}}),  # longer than every probe
]
RULES = [
    Attention(0.3),
    Attention(0.1, after=0),
    Attention(0.3, 70, 70),
    Attention(0.3, 5, 0),
    Attention(0.3, UNBOUNDED, 0, cap=1.5),
]


@pytest.mark.parametrize(("architecture", "options"), [*USES, *SHAPES])
def test_vectors_equal_encode(tmp_path, architecture, options):
    assert_packed_equals_encode(tiny.rotary_model(tmp_path, architecture, **options), "cpu")


@pytest.mark.parametrize("device", GPUS)
@pytest.mark.parametrize(("architecture", "options"), USES)
def test_a_gpu_without_triton(tmp_path, architecture, options, device, monkeypatch):
    monkeypatch.setattr("nearfield.core.compute.triton_use.find_spec", lambda name: None)
    assert_packed_equals_encode(tiny.rotary_model(tmp_path, architecture, **options), device)


def assert_packed_equals_encode(folder, device):
    encoder = Encoder(load_model(folder, "float32", device))
    assert isinstance(encoder.forward, PackedRotary)
    assert lowest_cosine(encoder.encode(MIXED), folder, MIXED) > 0.999999


def test_every_architecture_is_compared():
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    assert {MODEL_MAPPING_NAMES[name] for name, _ in [*USES, *SHAPES]} == ARCHITECTURES


def test_a_loaded_model_is_left_as_it_was(tmp_path):
    model = load_model(tiny.rotary_model(tmp_path, "modernbert"), "float32", "cpu")
    before = model.encode(MIXED)
    Encoder(model).encode(MIXED)
    np.testing.assert_array_equal(model.encode(MIXED), before)


def test_a_changed_layer_takes_the_models_own_path(tmp_path):
    model = load_model(tiny.rotary_model(tmp_path, "qwen3"), "float32", "cpu")
    model[0].auto_model.layers[0].mlp.register_forward_hook(lambda *a: -a[2])
    assert isinstance(Encoder(model).forward, ModuleForward)


def test_positions_that_follow_the_batch_take_the_models_own_path(tmp_path):
    shape = {"rope_parameters": LINEAR | {"rope_type": "dynamic"}}
    model = load_model(tiny.rotary_model(tmp_path, "llama", shape), "float32", "cpu")
    assert isinstance(Encoder(model).forward, ModuleForward)


def attention_by_definition(query, key, value, rule, lengths):
    group = query.shape[1] // key.shape[1]
    key, value = (one.double().repeat_interleave(group, dim=1) for one in (key, value))
    scores = rule.scale * torch.einsum("qhd,khd->hqk", query.double(), key)
    if rule.cap:
        scores = rule.cap * torch.tanh(scores / rule.cap)
    texts, places = torch.repeat_interleave(torch.tensor(lengths)), torch.arange(len(query))
    ahead = places - places[:, None]
    seen = (texts == texts[:, None]) & (-rule.before <= ahead) & (ahead <= rule.after)
    weights = scores.masked_fill(~seen, -torch.inf).softmax(-1)
    return torch.einsum("hqk,khd->qhd", weights, value).flatten(1).float()


@pytest.mark.parametrize("rule", RULES)
def test_attention_keeps_its_rule(rule):
    runs = [(1, 200), (2, 72), (1, 71), (1, 7), (3, 6), (1, 1)]
    lengths = [tokens for texts, tokens in runs for _ in range(texts)]
    parts = torch.randn(sum(lengths), 8, 6, generator=torch.manual_seed(0)).split([4, 2, 2], dim=1)
    expected = attention_by_definition(*parts, rule, lengths)
    torch.testing.assert_close(attend(*parts, rule, runs), expected, atol=1e-5, rtol=0)
