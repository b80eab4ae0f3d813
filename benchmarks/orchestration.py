"""What Prefect adds: the flow beside `core/`, runs of many shards, and the loss of the server."""

import os
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from support.common import (
    nearfield,
    pep_documents,
    print_table,
    print_target,
    race,
    save_quick_embedder,
    timed,
    workspace,
    write_corpus,
)
from support.peak_memory import with_peak

CHUNKS = 16_000
CHARACTERS_PER_CHUNK = 226
SHARDS = 1, 250, 500, 1000


def without_prefect(corpus: str, out: str) -> None:
    from core_job import run_knn

    from nearfield.core.retrieval import KnnSettings

    run_knn(Path(corpus), Path(out), KnnSettings(), nullcontext)


def beside_core(folder: Path) -> None:
    documents, corpus = pep_documents(), folder / "corpus.jsonl"
    sizes = np.cumsum([len(document["text"]) for document in documents])
    write_corpus(corpus, documents[: np.searchsorted(sizes, CHUNKS * CHARACTERS_PER_CHUNK)])
    entrants = {
        "core": lambda: subprocess.run(
            [sys.executable, __file__, corpus, folder / "a"], check=True
        ),
        "flow": lambda: nearfield("knn", corpus, "--out", folder / "b"),
    }
    # With nothing left to do, the difference is Prefect's alone, whatever the machine's drift.
    fresh, done = race(entrants, 1), race(entrants, 5)
    print(f"{entrants['flow']()['chunks']:,} chunks")
    print_table(["", "Seconds", "Again"], ((n, f"{fresh[n]:.1f}", f"{done[n]:.1f}") for n in fresh))
    print_target("flow over core", fresh["flow"] / fresh["core"], 1.05, at_most=True)
    print(f"The fixed cost is {(done['flow'] - done['core']) / fresh['core']:.1%} of core's time.")


def many_shards(folder: Path) -> None:
    np.save(vectors := folder / "v.npy", np.random.default_rng(0).normal(size=(2000, 16)))
    costs = {}
    for count in SHARDS:
        summary, peak = with_peak(
            "neighbors", vectors, "--out", folder / str(count), "--shards", count
        )
        costs[count] = sum(summary["seconds"].values()), peak / 1e6
    print_table(
        ["Shards", "Seconds", "Peak MB"],
        ((n, f"{s:.1f}", f"{m:.0f}") for n, (s, m) in costs.items()),
    )
    for place, name in enumerate(("time", "memory")):
        print_target(
            f"{name} of 1,000 shards over 250",
            costs[1000][place] / costs[250][place],
            4,
            at_most=True,
        )


def lost_server(folder: Path) -> None:
    from nearfield.flows.server.local_server import start_server

    write_corpus(corpus := folder / "peps.jsonl", pep_documents())
    save_quick_embedder(model := folder / "model")

    def seconds(out: Path, kill: bool) -> float:
        server = start_server()
        command = "knn", corpus, "--out", out, "--model", model, "--shards", 25
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(timed, lambda: nearfield(*command))
            while not (run.done() or any(out.glob("vectors/*"))):
                time.sleep(0.05)
            if kill:
                assert not run.done(), "the job ended before the server was killed"
                os.kill(server.pid, signal.SIGKILL)
            return run.result()[0]

    rounds = [
        (seconds(folder / f"kept-{n}", kill=False), seconds(folder / f"lost-{n}", kill=True))
        for n in range(3)
    ]
    kept, lost = map(statistics.median, zip(*rounds, strict=True))
    print_table(["Server", "Seconds"], [("Up", f"{kept:.1f}"), ("Killed", f"{lost:.1f}")])
    print_target("seconds added by the server's loss", lost - kept, 60, at_most=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        without_prefect(*sys.argv[1:])
    else:
        with workspace() as scratch:
            nearfield("server", "start")
            beside_core(scratch)
            many_shards(scratch)
            lost_server(scratch)
