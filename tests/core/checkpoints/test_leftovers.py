"""What may be left of a checkpoint, and what the model's body needs."""

import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file
from torch import nn

from nearfield.core.checkpoints import (
    ImportSettings,
    IncompleteImport,
    import_checkpoint,
)

SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "vocab_size": 20}


def network():
    blocks = (nn.ModuleDict({"mix": nn.Linear(4, 4, bias=False)}) for _ in range(3))
    encoder = nn.ModuleDict({"blocks": nn.ModuleList(blocks), "stage1": nn.Linear(4, 4)})
    return nn.ModuleDict({"embed": nn.Embedding(9, 4), "encoder": encoder})


def layer(name, outputs=4):
    return {f"{name}.weight": torch.rand(outputs, 4), f"{name}.bias": torch.rand(outputs)}


BODY = [
    {"encoder.blocks.3.mix.weight": torch.rand(4, 4)},
    {"encoder.blocks.1.mix.bias": torch.rand(4)},
    {"encoder.blocks.1.gate": torch.tensor(0.5)},
    {"encoder.blocks.3.mix.qweight": torch.ones(4, 4, dtype=torch.int32)},
    {"norm.weight": torch.rand(4)},
    {"fc_norm.weight": torch.rand(4)},
    {"cls_token": torch.rand(1, 1, 4)},
    {"positions.weight": torch.rand(50, 4)},
    *map(layer, ["encoder.stage2", "encoder.blocks.3.other", "encoder.blocks.0.fc", "bridge"]),
    *map(layer, ["encoder.blocks.0.adapter.up", "encoder.blocks.0.experts.8", "input_proj"]),
]
NOT_BODY = [
    *map(layer, ["lm_head", "pooler.dense", "classifier", "fc", "encoder.fc", "projection"]),
    *map(layer, ["criterion.inner", "decoder.layers.0", "teacher.x"]),
    layer("sentiment.0") | layer("sentiment.2", 3),
    {"embed.position_ids": torch.arange(9), "encoder.blocks.0.rotary.inv_freq": torch.rand(2)},
    {"encoder.blocks.0.bias": torch.ones(1, 1, 5, 5), "encoder.masked_bias": torch.tensor(-1e4)},
    {"logit_scale": torch.rand(1), "best": torch.tensor(0.5), "class_weights": torch.rand(3)},
    {"model_ema.encoderblocks0mixweight": torch.rand(4, 4)},
]


@pytest.mark.parametrize("prefix", ["", "module.net."])
@pytest.mark.parametrize("extra", BODY, ids=lambda extra: next(iter(extra)))
def test_the_body_is_left_behind_only_on_request(load, prefix, extra):
    state = {prefix + name: one for name, one in (network().state_dict() | extra).items()}
    before = (target := network()).embed.weight.clone()
    with pytest.raises(IncompleteImport, match="--allow-partial"):
        load(state, target)
    assert target.embed.weight.equal(before)
    account = load(state, target, allow_partial=True)
    assert account.unused_body == [prefix + name for name in extra]
    assert target.embed.weight.equal(state[f"{prefix}embed.weight"])


@pytest.mark.parametrize("extra", NOT_BODY, ids=lambda extra: next(iter(extra)))
def test_heads_buffers_and_training_state_are_no_loss(load, extra):
    account = load(network().state_dict() | extra, network())
    assert (account.unused, account.unused_body) == (list(extra), [])


def test_what_stands_beside_the_model(load):
    state = {f"backbone.{name}": one for name, one in network().state_dict().items()}
    assert load(state | layer("anything"), network()).unused_body == []
    with pytest.raises(IncompleteImport, match=r"adapter\.weight"):
        load(state | layer("adapter"), network())
    assert load(state | layer("adapter"), network(), prefix="backbone").unused_body == []


def test_a_layer_before_a_head_that_is_loaded(load):
    (target := network())["classifier"] = nn.Linear(4, 2)
    with pytest.raises(IncompleteImport, match="pre_classifier"):
        load(target.state_dict() | layer("pre_classifier"), target)


def test_a_buffer_that_the_model_computes_itself(load):
    (target := network()).encoder.register_buffer("table", torch.rand(4), persistent=False)
    assert load(target.state_dict() | {"encoder.table": torch.rand(4)}, target).unused_body == []


@pytest.mark.parametrize("more", [{"num_layers": 2}, {"bidirectional": True}])
def test_recurrent_layers(load, more):
    with pytest.raises(IncompleteImport, match="body"):
        load(nn.LSTM(3, 4, **more).state_dict(), nn.LSTM(3, 4))


def made(name, **options):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**SIZES | {"num_hidden_layers": 2} | options))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("BertForPreTraining", "BertModel"),
        ("BertForPreTraining", "BertForMaskedLM"),
        ("DistilBertForMaskedLM", "DistilBertModel"),
        ("GPT2DoubleHeadsModel", "GPT2LMHeadModel"),
        ("LlamaForCausalLM", "LlamaModel"),
        ("T5ForConditionalGeneration", "T5EncoderModel"),
        ("ViTForMaskedImageModeling", "ViTModel"),
    ],
)
def test_real_architectures(load, source, target):
    model = made(target)
    if target == "ViTModel":
        model.pooler = None
    account = load(made(source).state_dict(), model)
    assert account.unused and not account.unused_body
    with pytest.raises(IncompleteImport, match="body") as refusal:
        load(made(source, num_hidden_layers=3).state_dict(), model)
    extra = set(made(source, num_hidden_layers=3).state_dict()) - set(made(source).state_dict())
    assert set(refusal.value.account.unused_body) == {n for n in extra if "decoder." not in n}


def test_the_later_modules_of_an_embedder(tmp_path):
    template = tiny.sentence_model(tmp_path / "template", 0)
    state = {f"0.auto_model.{n}": t for n, t in load_file(template / "model.safetensors").items()}
    torch.save(state | layer("2.linear"), tmp_path / "file")
    with pytest.raises(IncompleteImport, match=r"2\.linear\.weight"):
        import_checkpoint(tmp_path / "file", tmp_path / "out", ImportSettings(into=str(template)))
