"""The clustered search beside another install's, such as a release's, on the same stored vectors.

Ten million chunks take about half an hour and 40 GB of disk on two cores.
"""

import argparse
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE, run

from support.common import NEARFIELD, TOKENIZER, print_table, print_target
from support.made_text import MadeText, save_static_model
from support.source_corpus import SourceCorpus

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("peer", help="the other install's nearfield command")
parser.add_argument("folder", type=Path, help="keeps the corpora and their vectors for another run")
parser.add_argument("--chunks", type=int, default=10_000_000, help="of the largest run")
ASKED = parser.parse_args()
REAL_CHUNKS = 500_000


def command(program: str, job: str, corpus: Path, out: Path, *flags: object) -> dict:
    flags += "--model", corpus.with_suffix(".model"), "--devices", "cpu", "--no-server", "--json"
    arguments = map(str, [program, job, corpus, "--out", out, *flags])
    return json.loads(run(list(arguments), check=True, stdout=PIPE).stdout)


def indexed(name: str, write: Callable[[Path], None]) -> Path:
    """By the peer, so that both can open it."""
    corpus = ASKED.folder.resolve() / f"{name}.jsonl"
    if not corpus.with_suffix("").exists():
        write(corpus)
        command(ASKED.peer, "index", corpus, corpus.with_suffix(""))
    return corpus


def write_real(path: Path) -> None:
    source = SourceCorpus(TOKENIZER, REAL_CHUNKS)
    source.write(path, REAL_CHUNKS)
    save_static_model(path.with_suffix(".model"), source.first(REAL_CHUNKS)[::10])


def made(chunks: int) -> Path:
    def write(path: Path) -> None:
        (text := MadeText()).write(path, chunks)
        text.save_model(path.with_suffix(".model"))

    return indexed(f"made-{chunks}", write)


def searched(program: str, corpus: Path, recall: float, *flags: object) -> dict:
    out = corpus.with_name("map")
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(corpus.with_suffix(""), out, copy_function=os.link)
    summary = command(
        program, "knn", corpus, out, "--search", "clustered", "--recall", recall, *flags
    )
    shutil.rmtree(out)
    return summary


def compare(corpus: Path, recall: float, rounds: int) -> tuple[float, float]:
    """The median seconds of each. Each round has its own seed, which moves the tuning."""
    programs, runs = {"This": NEARFIELD, "Peer": ASKED.peer}, {"This": [], "Peer": []}
    for seed in range(rounds):
        for name, program in programs.items():
            runs[name].append(searched(program, corpus, recall, "--memory", "4GiB", "--seed", seed))
    rows = [
        (name, f"{one['chunks']:,}", one["search_effort"], one["seconds"]["search"], one["recall"])
        for name, summaries in runs.items()
        for one in summaries
    ]
    print_table(["Install", "Chunks", "Probed", "Seconds", "Recall"], rows)
    ours, theirs = (sorted(one["seconds"]["search"] for one in own) for own in runs.values())
    return ours[rounds // 2], theirs[rounds // 2]


def main() -> None:
    ASKED.folder.mkdir(exist_ok=True)
    for program in (NEARFIELD, ASKED.peer):  # compiles every kernel
        searched(program, made(50_000), 0.9, "--shards", 2)
    ours, theirs = compare(indexed("real", write_real), 0.95, 3)
    print_target("speed-up on real text", theirs / ours, 2)
    tenth, _ = compare(made(ASKED.chunks // 10), 0.9, 1)
    ours, theirs = compare(made(ASKED.chunks), 0.9, 1)
    print_target("speed-up on the largest", theirs / ours, 3)
    print_target("growth for ten times the chunks", ours / tenth, 15, at_most=True)


if __name__ == "__main__":
    main()
