"""A model runs with every one of its weights, and with its own code only on request."""

import json
import shutil

import httpx
import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

from nearfield.core.models.fingerprints import model_fingerprint
from nearfield.core.models.locating import locate_model
from nearfield.storage import InputError, open_result

pytestmark = pytest.mark.usefixtures("direct")
OWN_CODE = """
from transformers import BertModel

class Own(BertModel):
    def __init__(self, config):
        super().__init__(config)
        self.encoder.layer = self.encoder.layer[:1]
"""


def without(model, folder, part):
    shutil.copytree(model, folder)
    weights = load_file(model / "model.safetensors")
    save_file({n: t for n, t in weights.items() if part not in n}, folder / "model.safetensors")
    return folder


def assert_same_neighbors(one, other):
    np.testing.assert_array_equal(open_result(one).neighbors, open_result(other).neighbors)


def test_a_missing_weight_is_refused_unless_it_is_never_used(knn, model, corpus, built, tmp_path):
    lacking = without(model, tmp_path / "lacking", "layer.1.output.dense.bias")
    knn(corpus, tmp_path / "a", "--model", lacking).refused("layer.1.output.dense.bias", "random")
    assert knn(corpus, tmp_path / "b", "--model", without(model, tmp_path / "m", "pool")).code == 0
    assert_same_neighbors(tmp_path / "b", built)


def test_a_models_own_code(knn, cli, model, corpus, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "py"))
    folder, out = without(model, tmp_path / "own", "layer.1."), tmp_path / "map"
    (folder / "own.py").write_text(OWN_CODE)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    knn(corpus, out, "--model", folder).refused("--trust-remote-code")
    assert knn(corpus, out, "--model", folder, "--trust-remote-code").json["recall"] == 1
    result, own = open_result(out), SentenceTransformer(str(folder), trust_remote_code=True)
    expected = own.encode(result.chunk(3).text, normalize_embeddings=True)
    np.testing.assert_allclose(result.vectors(3), expected, atol=1e-3)
    cli("search", out, "words").refused("--trust-remote-code")
    assert cli("search", out, "words", "--trust-remote-code").code == 0


def test_a_model_is_not_run_without_its_code(knn, cli, model, corpus, tmp_path, monkeypatch):
    """Even where its weights fit a plain one. A folder that was built so stays in use."""
    folder, out = shutil.copytree(model, tmp_path / "own"), tmp_path / "map"
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    knn(corpus, out, "--model", folder).refused("code of its own", "--trust-remote-code")
    assert not list(out.glob("vectors/*"))
    with monkeypatch.context() as patch:
        patch.setattr("nearfield.core.embed.loaded.check_own_code", lambda *_: None)
        assert knn(corpus, out, "--model", folder).code == 0
    assert knn(corpus, out, "--model", folder).json["embedded"] == 0
    found = cli("search", out, "words")
    assert found.code == 0 and "Build it again with --trust-remote-code" in found.err


@pytest.fixture
def sharded(model, tmp_path):
    """Named as Qwen3.5's shards are."""
    folder = shutil.copytree(model, tmp_path / "sharded")
    weights = load_file(model / "model.safetensors")
    (folder / "model.safetensors").unlink()
    name = "model.safetensors-0000{}-of-00002.safetensors"
    homes = {tensor: name.format(1 + number % 2) for number, tensor in enumerate(weights)}
    for home in set(homes.values()):
        save_file({n: t for n, t in weights.items() if homes[n] == home}, folder / home)
    index = {"metadata": {}, "weight_map": homes}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def test_shards_are_found_through_their_index(knn, corpus, built, sharded, tmp_path):
    assert knn(corpus, tmp_path / "map", "--model", sharded).code == 0
    assert_same_neighbors(tmp_path / "map", built)
    before, shard = model_fingerprint(sharded), next(sharded.glob("*00002-of*"))
    save_file({name: tensor + 1 for name, tensor in load_file(shard).items()}, shard)
    assert model_fingerprint(sharded) != before
    shard.unlink()
    knn(corpus, tmp_path / "other", "--model", sharded).refused(shard.name)


def test_a_download_resumes_wherever_it_was_cut(sharded, tmp_path, monkeypatch):
    names = [str(path.relative_to(sharded)) for path in sharded.rglob("*") if path.is_file()]

    def download(repository, allow_patterns, **options):
        nonlocal allowed
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            if not (cache / name).exists():
                if (allowed := allowed - 1) < 0:
                    raise KeyboardInterrupt
                (cache / name).parent.mkdir(exist_ok=True, parents=True)
                shutil.copy(sharded / name, cache / name)
        return cache

    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _: names)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    for cut in range(len(names)):
        cache, allowed = tmp_path / str(cut), cut
        with pytest.raises(KeyboardInterrupt):
            locate_model("some/model")
        allowed = len(names)
        assert model_fingerprint(locate_model("some/model")) == model_fingerprint(sharded)


def test_a_gated_model_is_named(monkeypatch):
    def refuse(repository):
        response = httpx.Response(401, request=httpx.Request("GET", "http://localhost"))
        raise GatedRepoError("401", response=response)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", refuse)
    with pytest.raises(InputError, match=r"some/model is gated.*HF_TOKEN"):
        locate_model("some/model")
