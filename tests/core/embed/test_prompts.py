"""Queries and documents each get their prompt and their route."""

import json

import numpy as np
import oracle
import pytest
import tiny
import tiny_mmlu
import torch

from nearfield.core.embed.encoder import Encoder
from nearfield.core.embed.packed.packed_bert import PackedBert
from nearfield.core.retrieval import embed, job
from nearfield.storage import open_result

pytestmark = pytest.mark.usefixtures("direct")
TEXTS = list(tiny.documents(5).values())


@pytest.fixture(scope="module", params=["prompts", "router"])
def uneven(request, model, tmp_path_factory):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.base.modules import Router

    loaded, other = (SentenceTransformer(str(model), device="cpu") for _ in range(2))
    if request.param == "prompts":
        loaded.prompts = {"query": "find the object: ", "document": "a passage of text: "}
    else:
        torch.manual_seed(1)
        torch.nn.init.normal_(other[0].auto_model.get_input_embeddings().weight)
        other[0].query_length = 6
        loaded = SentenceTransformer(
            modules=[Router.for_query_document(list(other), list(loaded))], device="cpu"
        )
    loaded.save(str(folder := tmp_path_factory.mktemp("uneven")), create_model_card=False)
    return folder, loaded


def test_each_task_is_embedded_as_the_library_does(uneven):
    folder, loaded = uneven
    queries, documents = (embed(TEXTS, folder, task=task) for task in ("query", "document"))
    np.testing.assert_allclose(queries, oracle.unit(loaded.encode_query(TEXTS)), atol=1e-3)
    np.testing.assert_allclose(documents, oracle.unit(loaded.encode_document(TEXTS)), atol=1e-3)
    assert np.abs(queries - documents).max() > 0.02
    assert isinstance(Encoder(loaded, task="query").forward, PackedBert)


def assert_searched_with(cli, folder, vector, *flags):
    [best, *_] = cli("search", folder, TEXTS[0], "--json", *flags).json["neighbors"]
    cosines = oracle.unit(oracle.all_vectors(open_result(folder))) @ oracle.unit([vector])[0]
    assert best["score"] == pytest.approx(cosines.max(), abs=3e-4)


def test_search_and_mmlu_ask_as_queries(uneven, index, cli, mmlu, corpus, tmp_path):
    (folder, loaded), out = uneven, tmp_path / "index"
    assert index(corpus, out, "--model", folder).code == 0
    result = open_result(out)
    chunks = oracle.unit(loaded.encode_document([result.chunk(n).text for n in range(len(result))]))
    np.testing.assert_allclose(oracle.all_vectors(result), chunks, atol=1e-3)
    assert_searched_with(cli, out, loaded.encode_query(TEXTS[0]))
    assert_searched_with(
        cli, out, loaded.encode_query(TEXTS[0], prompt="so: "), "--query-prefix", "so: "
    )
    assert (
        mmlu("--retrieve-from", out, "--subjects", "anatomy", "--shots", 0, "--passages", 1).code
        == 0
    )
    asked = oracle.unit(
        loaded.encode_query(["\n".join(row[:5]) for row in tiny_mmlu.rows("anatomy", "test")])
    )
    found = np.array(tiny_mmlu.predictions(tmp_path / "run")["passages"])
    cosines = asked @ chunks.T
    np.testing.assert_allclose(
        oracle.scores_of(cosines, found)[:, 0], cosines.max(axis=1), atol=1e-3
    )
    assert index(corpus, out, "--model", folder, "--query-prefix", "so: ").json["embedded"] == 0
    assert_searched_with(cli, out, loaded.encode_query(TEXTS[0], prompt="so: "))


def test_a_released_folder_keeps_its_prompt(uneven, knn, cli, corpus, tmp_path, monkeypatch):
    (folder, loaded), out = uneven, tmp_path / "map"
    with monkeypatch.context() as patch:
        patch.setattr(job, "_task_of_chunks", lambda *arguments: None)
        assert knn(corpus, out, "--model", folder).code == 0
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["settings"]["task"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    assert_searched_with(cli, out, loaded.encode(TEXTS[0]))
    tiny.write_corpus(corpus, tiny.documents(20) | {"new": "one more"})
    assert knn(corpus, out, "--model", folder).json["embedded"] == 1
    assert knn(corpus, tmp_path / "into", "--model", folder, "--database", out).code == 0
    for result in map(open_result, (out, tmp_path / "into")):
        np.testing.assert_allclose(
            result.vectors(len(result) - 1), oracle.unit([loaded.encode("one more")])[0], atol=1e-3
        )


def test_a_prefix_serves_queries_too_if_the_model_has_no_prompts(
    index, cli, model, corpus, tmp_path
):
    assert index(corpus, tmp_path / "index", "--prefix", "an object: ").code == 0
    assert_searched_with(cli, tmp_path / "index", embed(["an object: " + TEXTS[0]], model)[0])
