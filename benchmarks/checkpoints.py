"""Importing a 2 GB checkpoint, beside torch.load + load_state_dict + save_pretrained."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from support.common import NEARFIELD, nearfield, print_table, print_target, workspace

ROUNDS = 3
MAKE = """
import torch, transformers
config = transformers.LlamaConfig(
    hidden_size=1536, intermediate_size=4096, num_hidden_layers=14, num_attention_heads=12
)
config.architectures = ["LlamaForCausalLM"]
config.save_pretrained("template")
state = transformers.LlamaForCausalLM(config).state_dict()
torch.save({"state_dict": {f"module.{name}": t for name, t in state.items()}}, "last.ckpt")
"""
PEER = """
import torch, transformers
from transformers.initialization import no_init_weights
state = torch.load("last.ckpt")["state_dict"]
with no_init_weights():
    model = transformers.LlamaForCausalLM(transformers.AutoConfig.from_pretrained("template"))
model.load_state_dict({name.removeprefix("module."): t for name, t in state.items()})
model.save_pretrained("out")
"""
OURS = """
from nearfield.core.checkpoints import ImportSettings, import_checkpoint
import_checkpoint("last.ckpt", "out", ImportSettings(into="template"))
"""
INSPECT = "from nearfield.core.checkpoints import inspect_checkpoint"
COMMAND = [NEARFIELD, "checkpoint", "import", "last.ckpt", "--into", "template", "--out", "out"]


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def cost(command: list[str], folder: Path) -> tuple[float, float]:
    """A fresh process's seconds and peak resident megabytes, mapped files included."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    entrants = {"Peer": python(PEER), "Function": python(OURS), "Command": COMMAND}
    with workspace() as folder:
        cost(python(MAKE), folder)
        print(f"The checkpoint has {(folder / 'last.ckpt').stat().st_size / 1e9:.2f} GB.")
        nearfield("server", "start")
        rounds = [{n: cost(c, folder) for n, c in entrants.items()} for _ in range(ROUNDS)]
        listing, loading = (
            cost(python(f"{imports}; {call}('last.ckpt')"), folder)[1]
            - cost(python(imports), folder)[1]
            for imports, call in ((INSPECT, "inspect_checkpoint"), ("import torch", "torch.load"))
        )
    seconds, peak = (
        {name: statistics.median(one[name][n] for one in rounds) for name in entrants}
        for n in (0, 1)
    )
    print_table(
        ["", "Seconds", "Peak MB"], ((n, f"{seconds[n]:.1f}", f"{peak[n]:.0f}") for n in peak)
    )
    print(f"Beyond their imports, inspect took {listing:.0f} MB and torch.load {loading:.0f} MB.")
    for name in ("Function", "Command"):
        print_target(f"{name}, time", seconds[name] / seconds["Peer"], 1, at_most=True)
        print_target(f"{name}, peak memory", peak[name] / peak["Peer"], 0.6, at_most=True)
    print_target("inspect's share of torch.load's memory", listing / loading, 0.1, at_most=True)


if __name__ == "__main__":
    main()
