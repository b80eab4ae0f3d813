"""The local back end against one plain forward pass for each prompt and letter."""

import json

import numpy as np
import pytest
import tiny_mmlu
import torch
from tiny_mmlu import Plain, language_model

from nearfield.core.benchmarks.items.mmlu import read_benchmark
from nearfield.core.evaluation.backends.local_backend import LocalBackend, network_of
from nearfield.core.evaluation.prompts import Item, parse_reply

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_CUDA)]


def items_of(data, protocol, shots=2):
    benchmark = read_benchmark(data)
    examples = benchmark.dev["anatomy"][:shots]
    return [Item(question, examples, [], protocol) for question in benchmark.test["anatomy"]]


def backend_of(folder, protocol, device="cpu", max_length=None):
    loaded = Plain(folder)
    network = network_of(loaded.model.to(device))
    network.batch_tokens = 2000  # several prompts of unequal length in a batch
    return LocalBackend(network, loaded.tokenizer, protocol, max_length), network


def answers_of(backend, items):
    return backend.answer(items, lambda count: None)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("architecture", "whole_letters"),
    [("llama", True), ("gpt2", False), ("t5", True), ("t5", False), ("mamba", True)],
)
def test_likelihoods_and_replies(architecture, whole_letters, device, questions, tmp_path):
    plain = Plain(language_model(tmp_path, architecture, whole_letters))
    assert len(plain.tokenizer.encode(" A")) == (1 if whole_letters else 2)
    count = 2 if architecture == "mamba" else 6
    texts = tiny_mmlu.prompts(shots=2)[:count]
    backend, _ = backend_of(tmp_path, "original", device)
    found = answers_of(backend, items_of(questions, "original")[:count])
    np.testing.assert_allclose([one.logprobs for one in found], plain.logprobs(texts), atol=1e-3)
    backend, _ = backend_of(tmp_path, "generate", device)
    found = answers_of(backend, items_of(questions, "generate")[:count])
    assert [one.reply for one in found] == list(map(plain.reply, texts))


def test_the_prefix_is_computed_once_and_logits_only_where_read(llama, questions):
    backend, network = backend_of(llama, "original")
    embedded, scored = [], []
    for layer, sizes in (
        (network.model.model.embed_tokens, embedded),
        (network.model.lm_head, scored),
    ):
        layer.register_forward_hook(lambda _, __, out, to=sizes: to.append(out.shape[:2].numel()))
    answers_of(backend, items_of(questions, "original", shots=5))
    whole = sum(len(Plain(llama).tokenizer.encode(text)) for text in tiny_mmlu.prompts()[:9])
    assert sum(embedded) < whole / 2.5
    assert sum(scored) == 9 + 1


def test_a_batch_that_runs_out_of_memory_is_halved(llama, questions):
    backend, network = backend_of(llama, "original")
    items = items_of(questions, "original")
    expected = [one.logprobs for one in answers_of(backend, items)]

    def refuse_large(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    network.model.model.embed_tokens.register_forward_pre_hook(refuse_large)
    found = [one.logprobs for one in answers_of(backend, items)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_models_own_limit_drops_shots(questions, tmp_path):
    plain = Plain(language_model(tmp_path, "gpt2", positions=400))
    found = answers_of(backend_of(tmp_path, "original")[0], items_of(questions, "original", 5))
    for answer, row in zip(found, tiny_mmlu.rows("anatomy", "test"), strict=True):
        fit, over = (tiny_mmlu.prompt("anatomy", row, answer.shots + more) for more in (0, 1))
        assert len(plain.tokenizer.encode(fit)) <= 400 < len(plain.tokenizer.encode(over))
        assert answer.logprobs[0] == pytest.approx(plain.logprob(fit, "A"), abs=1e-3)
    assert len({answer.shots for answer in found}) > 1


def test_only_a_letter_on_its_own_is_an_answer():
    replies = {" A\n": "A", "B.": "B", " (C": "C", "**D": "D", "Answer": None, " A1": None}
    replies |= {"": None, " a": None, " E": None, "The A": None}
    assert {reply: parse_reply(reply) for reply in replies} == replies


def test_lm_evals_own_prompts_and_likelihoods(shared_data, cli, direct, tmp_path):
    data = shared_data / "mmlu"
    expected = json.loads((data / "lm-eval-anatomy-SmolLM2-135M.json").read_text())
    prompts = [next(item.prompts()).text for item in items_of(data, "lm-eval", 5)[:10]]
    assert prompts == [one["prompt"] for one in expected]
    flags = "--subjects", "anatomy", "--limit", 10, "--protocol", "lm-eval", "--dtype", "float32"
    model = "HuggingFaceTB/SmolLM2-135M"
    assert cli("mmlu", "--model", model, "--data", data, "--out", tmp_path, *flags).code == 0
    found = tiny_mmlu.predictions(tmp_path)["logprobs"]
    np.testing.assert_allclose(found, [one["loglik"] for one in expected], atol=1e-3)
