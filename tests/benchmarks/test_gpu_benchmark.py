import re
import subprocess
import sys

from places import ROOT

SCRIPT = ROOT / "benchmarks" / "gpu.py"
WITHOUT_EXTRAS = f"""
import runpy, sys
sys.modules.update(prefect=None, faiss=None, cyclopts=None)
sys.path.insert(0, {str(SCRIPT.parent)!r})
runpy.run_path({str(SCRIPT)!r}, run_name="__main__")
"""


def test_the_gpu_benchmark_runs_on_a_cpu(model, tokenizer, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    flags = ["--device", "cpu", "--rows", "8000", "--model", model, "--tokenizer", tokenizer]
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *flags]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for model in ("", "ModernBERT-base: ", "Qwen3-0.6B: "):
        assert f"met: {model}lowest cosine" in run.stdout
    assert run.stdout.count("PackedRotary") == 2
    # The text is whatever is installed, and may hold scores that float32 cannot tell apart.
    recalls = re.findall(r"exact search \(everything\), recall (\S+)", run.stdout)
    assert min(map(float, recalls)) >= 0.999
    assert "met: largest difference" in run.stdout
