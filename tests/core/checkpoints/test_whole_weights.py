"""An import applies all that was trained, or says what it leaves behind."""

import json
import os
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from safetensors.torch import load_file, save_file
from torch.distributed.checkpoint import metadata, planner
from torch.testing import assert_close

from nearfield.core.checkpoints import IncompleteImport, inspect_checkpoint, load_checkpoint
from nearfield.storage import InputError

pytestmark = [pytest.mark.usefixtures("direct"), pytest.mark.filterwarnings("ignore:torch.distrib")]
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


@pytest.fixture
def state(llama):
    torch.manual_seed(0)
    return load_file(llama / "model.safetensors")


@pytest.fixture
def imported(cli, llama, tmp_path):
    def run(source, *flags, into=llama):
        if isinstance(source, dict):
            torch.save(source, source := tmp_path / "saved.pt")
        flags = "--into", into, "--out", tmp_path / "out", "--json", *flags
        outcome = cli("checkpoint", "import", source, *flags)
        written = tmp_path / "out" / "model.safetensors"
        outcome.weights = outcome.err if outcome.code else load_file(written)
        return outcome

    return run


@pytest.mark.parametrize(
    ("name", "block"),
    [("weight_scale_inv", (128, 128)), ("weight_scale", (1, 300)), ("scale_weight", (200, 300))],
)
def test_fp8_scales(tmp_path, name, block):
    codes = torch.randn(200, 300).to(torch.float8_e4m3fn)
    scale = torch.rand(-(-200 // block[0]), -(-300 // block[1]))
    saved = {"0.weight": codes, f"0.{name}": scale.squeeze(), "0.input_scale": torch.ones(1)}
    save_file(saved, tmp_path / "a.safetensors")
    model = torch.nn.Sequential(torch.nn.Linear(300, 200, bias=False))
    assert load_checkpoint(tmp_path / "a.safetensors", model, strict=True).applied
    spread = torch.kron(scale, torch.ones(block))[:200, :300]
    assert_close(model[0].weight.data, codes.float() * spread)
    save_file(saved | {f"0.{name}": torch.ones(7, 7)}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="cannot be the scale"):
        load_checkpoint(tmp_path / "a.safetensors", model)
    save_file({"0.weight": codes, "0.w_scales": scale}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="w_scales stands beside fp8"):
        load_checkpoint(tmp_path / "a.safetensors", model)
    save_file({"0.weight": codes}, tmp_path / "a.safetensors")
    assert "no scale" in load_checkpoint(tmp_path / "a.safetensors", model).notes[0]
    stretched = codes.float() * 448 / codes.float().abs().max()
    save_file({"0.weight": stretched.to(codes.dtype)}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="its scale is not in the checkpoint"):
        load_checkpoint(tmp_path / "a.safetensors", model)


def test_lora(imported, state, tmp_path):
    layer, table = "model.layers.1.self_attn.k_proj", "model.embed_tokens"
    down, up = torch.randn(4, 64), torch.randn(32, 4)
    rows, columns = torch.randn(4, len(state[f"{table}.weight"])), torch.randn(64, 4)
    head = torch.randn_like(state["lm_head.weight"])
    expected = state | {
        f"{layer}.weight": state[f"{layer}.weight"] + 2 * up @ down,
        f"{table}.weight": state[f"{table}.weight"] + 2 * (columns @ rows).T,
        "lm_head.weight": head,
    }
    adapter = {f"{layer}.lora_A.default.weight": down, f"{layer}.lora_B.default.weight": up}
    adapter |= {
        f"{table}.lora_embedding_A.default": rows,
        f"{table}.lora_embedding_B.default": columns,
    }
    whole = {
        n.replace(layer, f"{layer}.base_layer").replace("lm_head", "lm_head.original_module"): t
        for n, t in state.items()
    }
    whole |= adapter | {"lm_head.modules_to_save.default.weight": head}
    whole = {f"base_model.model.{name}": tensor for name, tensor in whole.items()}
    imported(whole).refused("LoRA", "--lora-scale", "rank 4")
    assert_close(imported(whole, "--lora-scale", 2, "--strict").weights, expected)

    (folder := tmp_path / "adapter").mkdir()
    alone = {f"base_model.model.{n.replace('.default', '')}": t for n, t in adapter.items()}
    save_file(
        alone | {"base_model.model.lm_head.weight": head}, folder / "adapter_model.safetensors"
    )
    imported(folder).refused("LoRA adapter")
    for config in ({"lora_alpha": 8}, {"lora_alpha": 4, "use_rslora": True}):
        (folder / "adapter_config.json").write_text(json.dumps(config))
        assert_close(imported(folder, "--strict").weights, expected)
    for name, value, word in (
        ("alpha_pattern", {"k": 1}, "alpha_pattern"),
        ("init_lora_weights", "pissa", "pissa"),
    ):
        (folder / "adapter_config.json").write_text(json.dumps({name: value}))
        imported(folder, "--lora-scale", 2).refused(word)
    save_file(state, folder / "model.safetensors")
    imported(folder).refused("model.safetensors and the adapter")
    for part, words in (
        ("lora_magnitude_vector.default", "DoRA"),
        ("lora_A.other", "default, other"),
    ):
        imported(whole | {f"{layer}.{part}.weight": down}, "--lora-scale", 2).refused(words)
    imported(state, "--lora-scale", 2).refused("no LoRA adapter")


def test_lora_on_a_square_layer_of_gpt2(tmp_path):
    model, inputs = torch.nn.Sequential(transformers.pytorch_utils.Conv1D(8, 8)), torch.randn(3, 8)
    down, up = torch.randn(2, 8), torch.randn(8, 2)
    expected = model(inputs) + 0.5 * inputs @ down.T @ up.T
    torch.save(
        model.state_dict() | {"0.lora_A.weight": down, "0.lora_B.weight": up}, tmp_path / "a.pt"
    )
    load_checkpoint(tmp_path / "a.pt", model, lora_scale=0.5)
    assert_close(model(inputs), expected)


class InHalves(torch.Tensor):
    """Saved as two ranks would save it."""

    def __create_write_items__(self, name, tensor):
        properties = metadata.TensorProperties(self.dtype)
        return [
            planner.WriteItem(
                metadata.MetadataIndex(name, chunk.offsets),
                planner.WriteItemType.SHARD,
                tensor_data=planner.TensorWriteData(chunk, properties, self.shape),
            )
            for chunk in self.__create_chunk_list__()
        ]

    def __create_chunk_list__(self):
        half = torch.Size([len(self), self.shape[1] // 2])
        return [dcp.ChunkStorageMetadata(torch.Size([0, start]), half) for start in (0, half[1])]

    def __get_tensor_shard__(self, index):
        return self.as_subclass(torch.Tensor).chunk(2, dim=1)[bool(index.offset[1])].clone()


def test_a_distributed_checkpoint(imported, state, tmp_path):
    model = {name: t.as_subclass(InHalves) if t.ndim == 2 else t for name, t in state.items()}
    moments = {"state": {name: {"exp_avg": tensor} for name, tensor in state.items()}}
    folder = tmp_path / "dcp"
    dcp.save({"model": model, "optimizer": moments, "step": 3}, checkpoint_id=folder, no_dist=True)
    assert_close(imported(folder, "--strict").weights, state, rtol=0, atol=0)
    next(folder.glob("*.distcp")).unlink()
    imported(folder).refused(".distcp is missing")

    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (folder / ".metadata").write_bytes(pickle.dumps(Command()))
    imported(folder).refused("does not describe")
    assert not (tmp_path / "ran").exists()


def test_layers_that_are_left_behind(imported, state, tmp_path):
    deeper = state | {n.replace("layers.1", "layers.2"): t for n, t in state.items()}
    failed = imported(deeper)
    assert (failed.code, "9 trained tensors" in failed.err) == (1, True)
    assert len(json.loads(failed.out)["unused_body"]) == 9 and "--allow-partial" in failed.err
    strict = imported(deeper, "--strict", "--allow-partial")
    assert (strict.code, "--strict: 9 of" in strict.err) == (1, True)
    assert not (tmp_path / "out").exists()
    outcome = imported(deeper, "--allow-partial")
    assert (outcome.code, "Warning: 9 trained tensors" in outcome.err) == (0, True)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "model.layers.2.mlp" in page and page.count("9 trained tensors") == 1
    assert [text[:17] for text in outcome.json["warnings"]] == ["9 trained tensors"]
    imported(deeper, into=tmp_path / "out").refused("the --into model")
    torch.save({"weight": torch.ones(1, 1), "more": torch.ones(1)}, tmp_path / "a.pt")
    with pytest.raises(IncompleteImport, match="more"):
        load_checkpoint(tmp_path / "a.pt", torch.nn.Linear(1, 1, bias=False), strict=True)


@pytest.mark.parametrize("place", ["callbacks.SWA.average_model_state", "optimizer_states.0.ema"])
def test_an_averaged_copy_among_the_training_state(imported, state, tmp_path, place):
    averaged = {name: tensor + 1 for name, tensor in state.items()}
    top, middle, last = place.split(".")
    inner = {last: averaged, "state": {0: {"exp_avg": torch.ones(2)}}}
    saved = {"state_dict": state, top: [inner] if middle == "0" else {middle: inner}}
    outcome = imported(saved, "--strict")
    assert_close(outcome.weights, state)
    assert place in outcome.json["notes"][0]
    names = {one.name for one in inspect_checkpoint(tmp_path / "saved.pt")}
    assert names == {*state, *(f"{place}.{name}" for name in state)}
    assert_close(imported(saved, "--prefix", place).weights, averaged)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (
            "MixtralForCausalLM",
            {"num_local_experts": 11, "num_key_value_heads": 1, "vocab_size": 20},
        ),
        ("GPTNeoXForCausalLM", {"vocab_size": 20}),
        ("ViTForImageClassification", {"image_size": 8, "patch_size": 4}),
    ],
)
def test_what_trainer_saves_under_other_names(imported, tmp_path, kind, options):
    kind = getattr(transformers, kind)
    trained = kind(kind.config_class(**SIZES, **options))
    trained.save_pretrained(tmp_path / "trained")
    kind(trained.config).save_pretrained(tmp_path / "base")
    assert imported(tmp_path / "trained", "--strict", into=tmp_path / "base").json["applied"]
    assert_close(kind.from_pretrained(tmp_path / "out").state_dict(), trained.state_dict())
    fresh = kind(trained.config)
    load_checkpoint(tmp_path / "trained", fresh)
    assert_close(fresh.state_dict(), trained.state_dict())
