"""Imports into model folders, which the libraries' own loaders then read."""

import json

import lightning
import numpy as np
import pytest
import tiny
import tiny_mmlu
import torch
import transformers
from places import STORED
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from nearfield.storage import open_result
from nearfield.storage.checkpoints.model_folder import earlier_files

TEXTS = ["A first text.", "And a second, longer one about methods."]


def trained(model, path):
    """A real Lightning checkpoint of a compiled model, under the name that DDP gives it."""

    class Task(lightning.LightningModule):
        def __init__(self, folder):
            super().__init__()
            self.save_hyperparameters()
            self.model = torch.nn.ModuleDict({"module": torch.compile(model)})

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.strategy.connect(Task(path.parent))
    trainer.save_checkpoint(path)
    return path


@pytest.fixture
def imported(cli, tmp_path):
    def run(file, into, *flags):
        return cli(
            "checkpoint",
            "import",
            file,
            "--into",
            into,
            "--out",
            tmp_path / "out",
            "--json",
            *flags,
        )

    return run


def test_from_a_checkpoint_to_a_map(imported, knn, corpus, tmp_path):
    template, tuned = (tiny.sentence_model(tmp_path / str(n), n, dense=True) for n in (0, 1))
    account = imported(
        trained(SentenceTransformer(str(tuned)), tmp_path / "last.ckpt"), template
    ).json
    assert "2.linear.weight" in account["loaded"]
    assert account["missing"] == account["mismatched"] == account["unused"] == []
    assert knn(corpus, tmp_path / "map", "--model", tmp_path / "out").json["empty_slots"] == 0
    result = open_result(tmp_path / "map")
    expected = SentenceTransformer(str(tuned)).encode(
        [result.chunk(0).text], normalize_embeddings=True
    )
    np.testing.assert_allclose(result.chunk_vectors[:1], expected, atol=1e-3)


@pytest.mark.usefixtures("direct")
class TestModels:
    def test_minilm_gives_the_originals_embeddings(self, imported, tmp_path):
        original = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
        assert (
            imported(trained(original, tmp_path / "a.ckpt"), "all-MiniLM-L6-v2").json["unused"]
            == []
        )
        copy = SentenceTransformer(str(tmp_path / "out"), device="cpu")
        np.testing.assert_allclose(copy.encode(TEXTS), original.encode(TEXTS), atol=1e-6)

    @pytest.mark.parametrize(
        ("name", "kind"),
        [
            ("openai-community/gpt2", "AutoModelForCausalLM"),
            ("google-bert/bert-base-uncased", "AutoModelForMaskedLM"),
            ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
        ],
    )
    def test_language_models_keep_their_heads(self, name, kind, imported, tmp_path):
        kind = getattr(transformers, kind)
        original = kind.from_pretrained(name)
        assert imported(trained(original, tmp_path / "a.ckpt"), name).json["unused"] == []
        copy, report = kind.from_pretrained(tmp_path / "out", output_loading_info=True)
        assert not any(report.values())
        ids = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(
            TEXTS[1], return_tensors="pt"
        )
        logits = [model(**ids, labels=ids["input_ids"]).logits for model in (copy, original)]
        torch.testing.assert_close(*logits, atol=1e-4, rtol=0)

    def test_a_cast_model_is_scored_and_a_new_import_replaces_it(
        self, imported, mmlu, llama, tmp_path
    ):
        tuned = tiny_mmlu.language_model(tmp_path / "tuned", seed=4)
        assert imported(tuned, llama, "--dtype", "bfloat16").code == 0
        expected = {n: t.bfloat16() for n, t in load_file(tuned / "model.safetensors").items()}
        torch.testing.assert_close(load_file(tmp_path / "out" / "model.safetensors"), expected)
        assert json.loads((tmp_path / "out" / "config.json").read_text())["dtype"] == "bfloat16"
        assert imported(tuned, llama).code == 0
        for model, out in ((tmp_path / "out", "copy"), (tuned, "original")):
            assert mmlu("--model", model, "--limit", 1, out=out).code == 0
        assert tiny_mmlu.predictions(tmp_path / "copy") == tiny_mmlu.predictions(
            tmp_path / "original"
        )

    def test_a_new_head_needs_allow_partial(self, imported, llama, tmp_path):
        flags = llama, llama, "--architecture", "LlamaForSequenceClassification"
        failed = imported(*flags)
        account = json.loads(failed.out)
        assert (failed.code, account["missing"]) == (1, ["score.weight"])
        assert (account["unused"], (tmp_path / "out").exists()) == (["lm_head.weight"], False)
        heads = []
        for seed in (1, 1, 2):
            assert imported(*flags, "--allow-partial", "--seed", seed).code == 0
            heads.append(load_file(tmp_path / "out" / "model.safetensors")["score.weight"].clone())
        assert (heads[0].equal(heads[1]), heads[0].equal(heads[2])) == (True, False)
        assert heads[0].std() == pytest.approx(0.2, rel=0.25)  # the model's initializer_range
        assert "score.weight" in (tmp_path / "out" / "report.html").read_text()

    def test_refusals_leave_the_earlier_model(self, imported, llama, tmp_path):
        assert imported(llama, llama).code == 0
        before = (weights := tmp_path / "out" / "model.safetensors").read_bytes()
        state = load_file(weights)
        torch.save(state | {"lm_head.weight": 1e6 * state["lm_head.weight"]}, tmp_path / "large")
        imported(tmp_path / "large", llama, "--dtype", "float16").refused("too large for float16")
        imported(weights, llama).refused("holds the checkpoint")
        imported(llama, tmp_path).refused("--into", "config.json")
        imported(llama, "no.such:factory").refused("ModuleNotFoundError")
        imported(llama, llama, "--architecture", "BertModel").refused("BertModel", "llama")
        imported(llama, llama, "--prefix", "ema").refused("--prefix ema", "model.")
        imported(llama, llama, "--rename", "a").refused("--rename", "OLD=NEW")
        assert weights.read_bytes() == before


def test_a_stored_import_of_format_1_opens():
    stored = STORED / "format-1" / "model"
    [weights] = earlier_files(stored)
    assert load_file(weights)["weight"].tolist() == [[1, 2]]
