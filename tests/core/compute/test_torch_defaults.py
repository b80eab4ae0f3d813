"""Calls from a program that has changed PyTorch's settings."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import oracle
import pytest
import tiny
import torch
from backends import GPUS, every_gpu

from nearfield import flows
from nearfield.core.compute.torch_defaults import torch_defaults
from nearfield.core.embed.loaded import load_encoder
from nearfield.core.retrieval import NeighborsSettings, embed, nearest
from nearfield.storage import open_result

VECTORS, GROUPS = tiny.topical_vectors(900)
COSINES = oracle.cosines(VECTORS, VECTORS, GROUPS, GROUPS)


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


STATES = {
    "inference": torch.inference_mode,
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(setting, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "autocast": partial(torch.autocast, "cpu"),
    "device": partial(torch.device, "meta"),
    "products": partial(setting, torch.set_float32_matmul_precision, "medium", "highest"),
}
every_state = pytest.mark.parametrize("state", STATES.values(), ids=STATES)


def state_now():
    modes = torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    defaults = torch.get_default_dtype(), torch.get_default_device()
    return *modes, *defaults, torch.backends.mkldnn.matmul.fp32_precision in ("bf16", "tf32")


@every_state
@pytest.mark.parametrize("recall", [None, 0.7])
@pytest.mark.parametrize("device", ["cpu", *GPUS])
def test_nearest(state, recall, device):
    with state():
        given, before = torch.tensor(VECTORS, device=device, requires_grad=True) * 1, state_now()
        found = nearest(given, 4, groups=GROUPS, recall=recall, device=device)
        assert state_now() == before
    ids, scores = found.ids.cpu().numpy(), found.scores.cpu().numpy()
    np.testing.assert_allclose(scores, oracle.scores_of(COSINES, ids), atol=5e-4)
    assert scores.dtype == np.float32 and oracle.recall(ids, COSINES) >= (recall or 1) - 0.01


@every_state
def test_embed(state, model):
    texts = list(tiny.documents(5).values())
    expected = embed(texts, model, device="cpu")
    load_encoder.cache_clear()
    with state():
        np.testing.assert_array_equal(embed(texts, model, device="cpu"), expected)


@every_gpu
def test_a_flow(device, direct, tmp_path):
    np.save(path := tmp_path / "vectors.npy", VECTORS)
    with torch.inference_mode(), STATES["float64"]():
        flows.neighbors(str(path), tmp_path / "map", NeighborsSettings(devices=device, k=4))
    oracle.assert_exact_result(open_result(tmp_path / "map"), range(900), range(900))


@every_gpu
def test_a_callers_stream(device):
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        found = nearest(torch.tensor(VECTORS, device=device) * 2, 4, groups=GROUPS)
        assert torch.cuda.current_stream(device) == stream
        assert oracle.recall(found.ids.cpu().numpy(), COSINES) >= 0.99


@pytest.mark.parametrize("name", ["float64", "products"])
def test_the_last_of_calls_that_overlap_puts_the_process_back(name):
    usual = state_now()
    with STATES[name]():
        changed, first = state_now(), torch_defaults()
        with ThreadPoolExecutor(1) as other:
            other.submit(first.__enter__).result()
            with torch_defaults():
                other.submit(first.__exit__, None, None, None).result()
                assert state_now() == usual
        assert state_now() == changed != usual
