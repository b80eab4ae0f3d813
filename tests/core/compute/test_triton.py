"""Every Triton kernel without a GPU: run in the interpreter, and compiled for two generations."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tiny
import torch
from backends import INTERPRETED, needs_gpu
from places import ROOT

from nearfield.core.search.backend import open_backend
from nearfield.core.search.device.backend import choose_kernels
from nearfield.storage import open_result

triton = pytest.importorskip("triton")
ON_DEVICE = (
    pytest.param("cpu", id="interpreted")
    if INTERPRETED
    else pytest.param("cuda:0", marks=needs_gpu)
)


@pytest.mark.parametrize("name", ["exact_search", "clustered_search", "fused_encoder", "triton"])
def test_in_the_interpreter(name):
    """Triton reads the switch when it is imported, so the tests get a process of their own."""
    [path] = ROOT.glob(f"tests/**/test_{name}.py")
    command = [sys.executable, "-m", "pytest", "-q", "-k", "interpreted", path]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert re.search(r"\d+ passed", run.stdout)


def kernel_builds():
    """Each kernel with the types of its arguments, and its constants for MiniLM's shape."""
    from nearfield.core.embed.packed import triton_bert as bert
    from nearfield.core.search.device import triton_kernels as search

    operand = "*fp16 *i32 *fp32"
    for both, gaps in ((False, False), (True, False), (False, True), (True, True)):
        types = f"{operand} *fp32 *i64 {operand} *i32 *i32 *i64 i32"
        constants = {"BOTH_WAYS": both, "GAPS": gaps, "DIMENSIONS": 384}
        constants |= search.TILE | search.LAUNCH
        yield search.find_hits, types, constants
    yield search.unpack_hits, "*i32 *i64 *i64 i32", {"WORDS": 512}
    constants = {"DIMENSIONS": 384, "PAIRS": 32, "DEPTH": 64}
    yield search.score_pairs, "*fp16 *i64 *fp16 *i64 *fp32 i32", constants
    for kind in ("*fp16", "*bf16"):
        constants = {"EPSILON": 1e-12, "WIDTH": 384, "PADDED_WIDTH": 512, "ROWS": 4}
        yield bert.add_and_normalize, f"{kind} " * 4 + "i32", constants
    yield from attention_builds()
    yield from rotary_builds()


def attention_builds():
    """As MiniLM, ModernBERT, Qwen3 and Gemma 2 have it."""
    from nearfield.core.embed.packed import triton_attention as attention

    for kind, head, group, before, after, cap in [
        ("*fp16", 32, 1, None, None, 0),
        ("*bf16", 64, 1, 64, 64, 0),
        ("*fp16", 128, 2, None, 0, 0),
        ("*bf16", 256, 2, 4095, 0, 50.0),
    ]:
        constants = {f"{name}_STRIDE": 36 * head for name in ("QUERY", "KEY", "VALUE")}
        constants |= {"HEADS": 12, "GROUP": group, "HEAD": head, "SCALE": 0.25, "CAP": cap}
        constants |= {"BEFORE": before, "AFTER": after, **attention.tiles(head, 2)}
        yield attention.attend_within_texts, f"{kind} {kind} {kind} *i64 {kind} i32", constants


def rotary_builds():
    from nearfield.core.embed.packed import triton_rotary as rotary

    for kind, absent in (("*fp16", False), ("*bf16", True)):
        constants = {"EPSILON": 1e-6, "STRIDE": 2048, "HEADS": 16, "HALF": 64, "PADDED_HALF": 64}
        constants |= {"ROWS": 16} | ({"weight": None} if absent else {})
        yield rotary.norm_and_rotate, f"{kind} *fp32 *fp32 *fp32 i32", constants
        constants = {"UPDATE_EPSILON": 1e-6, "EPSILON": 1e-6, "CENTERS": not absent, "ROWS": 2}
        constants |= {"WIDTH": 768, "PADDED_WIDTH": 1024}
        constants |= {"update_weight": None, "bias": None} if absent else {}
        yield rotary.add_to_residual, f"*fp32 {kind} *fp32 *fp32 *fp32 i32", constants
    for name in ("gelu", "tanh gelu", "silu"):
        constants = {"ACTIVATION": name, "STRIDE": 2304, "WIDTH": 1152, "COLUMNS": 128, "ROWS": 16}
        yield rotary.activate_and_multiply, "*fp16 *fp16 *fp16 i32", constants


@pytest.mark.parametrize(("generation", "product"), [(80, "mma.sync"), (90, "wgmma.mma_async")])
def test_every_kernel_compiles(generation, product, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    builds = list(kernel_builds())
    sources = "".join(path.read_text() for path in ROOT.glob("core/**/triton_*.py"))
    launched = set(re.findall(r"@triton.jit.*\ndef ([a-z]\w+)", sources))
    assert launched == {kernel.__name__ for kernel, _, _ in builds}
    for kernel, types, constants in builds:
        options = {name: constants.pop(name) for name in list(constants) if "num_" in name}
        signature = dict(zip(kernel.arg_names, types.split(), strict=False))
        aligned = {(n,): [["tt.divisibility", 16]] for n, t in enumerate(types.split()) if "*" in t}
        signature |= dict.fromkeys(constants, "constexpr")
        source = ASTSource(kernel, signature, constants, aligned)
        built = triton.compile(source, GPUTarget("cuda", generation, 32), options)
        assert built.asm["cubin"]
        assert built.metadata.shared <= 99 << 10  # all that the smallest of these GPUs has
        assert (product in built.asm["ptx"]) == ("tl.dot" in kernel.src)


@pytest.fixture
def unprobed():
    choose_kernels.cache_clear()
    yield
    choose_kernels.cache_clear()


@pytest.mark.parametrize("device", [ON_DEVICE])
def test_search_kernels_must_pass_their_probe(device, unprobed, monkeypatch, caplog):
    from nearfield.core.search.device.triton_kernels import TritonKernels

    assert open_backend(device, 40, 1 << 27).name == f"Triton on {device}"
    assert not caplog.text
    hits = TritonKernels.hits

    def losing_some(*arguments):
        rows, columns, _ = found = hits(*arguments)
        kept = rows % 50 > 0
        return found._replace(rows=rows[kept], columns=columns[kept])

    monkeypatch.setattr(TritonKernels, "hits", losing_some)
    assert open_backend(device, 41, 1 << 27).name == f"plain PyTorch on {device}"
    assert "for search failed their check" in caplog.text


def test_a_gpu_without_triton_gets_plain_pytorch(unprobed, monkeypatch, caplog):
    monkeypatch.setattr("nearfield.core.compute.triton_use.find_spec", lambda name: None)
    assert choose_kernels(torch.device("cuda:0"), 8).name == "plain PyTorch"
    assert not caplog.text


@pytest.mark.parametrize("search", ["exact", "clustered"])
def test_the_command_gives_the_cpus_map(knn, tmp_path, tiny_flags, search):
    corpus = tiny.write_corpus(tmp_path / "corpus.jsonl", tiny.documents(12))
    flags = ["--search", search, "--k", 4, "--recall", 1]
    assert knn(corpus, tmp_path / "cpu", *flags).code == 0
    command = [tiny.NEARFIELD, "knn", corpus, "--out", tmp_path / "device", *tiny_flags, *flags]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    run = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert run.returncode == 0 and "failed their check" not in run.stderr, run.stderr
    expected, found = (open_result(tmp_path / name) for name in ("cpu", "device"))
    assert np.array_equal(found.neighbors, expected.neighbors)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-3)
