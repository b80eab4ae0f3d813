"""A whole pipeline beside datatrove's; a new source, a late change, disk, and ten times the text.

Arguments: the megabytes of text, and the share of it that datatrove is given, as one in so many.
"""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from support import copy_peers, leak_peers
from support.common import (
    TOKENIZER,
    data_file,
    nearfield,
    print_table,
    print_target,
    timed,
    workspace,
)
from support.filter_peers import ALL_RULES, datatrove_steps
from support.made_pages import MadePages
from support.pack_peers import datatrove_tokenizer
from support.real_corpus import real_texts, write_shards
from support.watched_command import Watched, watched

from nearfield.core.benchmarks.settings import LeakSettings
from nearfield.core.benchmarks.sought import benchmarks_of, sought_for

REAL_SHARE, NEW_SHARE = 0.08, 0.05
BENCHMARKS = [str(data_file("gsm8k_test.jsonl.gz", "benchmarks")), str(data_file("", "mmlu"))]
SOURCES = "web", "real"


def curate(corpus: Path, out: Path, sources: tuple[str, ...], pack: dict | None) -> Watched:
    """The real text is mostly code, for which the filter is not meant."""
    pages = [name for name in sources if name != "real"]
    steps = [{"filter": {"language": "en", "rules": ALL_RULES, "sources": pages}}]
    steps += [{"decontaminate": {"data": BENCHMARKS}}, "dedup"]
    content = {"sources": {name: name for name in sources}, "steps": steps}
    (file := corpus / "pipeline.yaml").write_text(
        json.dumps(content | ({"pack": pack} if pack else {}))
    )
    run = watched(out, "curate", file, "--memory", "2GiB", "--no-server")
    print(
        f"{run.seconds:.1f} s, {run.memory / 2**20:.0f} MiB: {run.summary['seconds']}", flush=True
    )
    return run


def sampled(corpus: Path, folder: Path, one_in: int) -> Path:
    """In two files a source, one for each core."""
    for name in SOURCES:
        lines = (line for file in sorted((corpus / name).iterdir()) for line in file.open("rb"))
        taken = list(islice(lines, 0, None, one_in))
        (folder / name).mkdir(parents=True)
        for half in (0, 1):
            (folder / name / f"{half}.jsonl").write_bytes(b"".join(taken[half::2]))
    return folder


def datatrove(corpus: Path, index: Path) -> None:
    from datatrove.pipeline.decont import NGramsDecontFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    run, clean = copy_peers.datatrove_runner(corpus / "work"), corpus / "clean"
    for name, filters in zip(SOURCES, (datatrove_steps(), []), strict=True):
        writer = JsonlWriter(str(clean), f"{name}-${{rank}}.jsonl", compression=None)
        run(JsonlReader(str(corpus / name)), *filters, NGramsDecontFilter(str(index)), writer)
    tokens = datatrove_tokenizer(corpus / "tokens", TOKENIZER)
    copy_peers.datatrove_minhash(clean, corpus / "distinct", tokens)


def size_of(folder: Path, *only: str) -> int:
    size = 0
    for above, _, names in (step for one in only or [""] for step in os.walk(folder / one)):
        for name in names:
            with suppress(FileNotFoundError):
                size += Path(above, name).stat().st_size
    return size


def beyond_the_outputs(out: Path) -> int:
    tables = sum(path.stat().st_size for path in out.iterdir() if path.is_file())
    return size_of(out) - size_of(out, "corpus") - tables


@contextmanager
def sizes_of(folder: Path) -> Iterator[list[int]]:
    def watch() -> None:
        while not ended.wait(1):
            sizes.append(size_of(folder))

    sizes, ended = [0], threading.Event()
    (thread := threading.Thread(target=watch)).start()
    yield sizes
    ended.set()
    thread.join()


def datatrove_seconds(corpus: Path, folder: Path, one_in: int) -> float:
    """For all the text: its fixed costs once, and the rest in proportion. Its index is free."""
    items = benchmarks_of(sought_for(BENCHMARKS, LeakSettings(), None, "cpu")).questions
    leak_peers.write_for_datatrove(items, index := folder / "index")
    found = []
    for share in (100 * one_in, one_in):
        size = size_of(sample := sampled(corpus, folder / f"one-in-{share}", share))
        found.append((size, timed(lambda sample=sample: datatrove(sample, index))[0]))
        print(f"datatrove took {found[-1][1]:.1f} s for {size / 1e6:.1f} MB")
    (little, fixed), (size, seconds) = found
    return fixed + (seconds - fixed) * (size_of(corpus, *SOURCES) - little) / (size - little)


def main(folder: Path, megabytes: int = 2000, one_in: int = 60) -> None:
    pages, pack, size = MadePages(), {"tokenizer": TOKENIZER}, megabytes * 1_000_000
    pages.write((corpus := folder / "all") / "web", int(size * (1 - REAL_SHARE) * 1.02))
    write_shards(corpus / "real", real_texts(int(size * REAL_SHARE)))
    pages.write(corpus / "new", int(size * NEW_SHARE))
    for name in SOURCES:  # the start of each, which has the same share of copies
        lines = (line for file in sorted((corpus / name).iterdir()) for line in file.open("rb"))
        (folder / "tenth" / name).mkdir(parents=True)
        with (folder / "tenth" / name / "0.jsonl").open("wb") as file:
            room = size_of(corpus, name) / 10
            while file.tell() < room:
                file.write(next(lines))
    curate(sampled(corpus, folder / "few", 500), folder / "compiles", SOURCES, pack)

    tenth = curate(folder / "tenth", folder / "tenth-out", SOURCES, pack)
    with sizes_of(out := folder / "out") as sizes:
        whole = curate(corpus, out, SOURCES, pack)
    text = sum(row["bytes"] for row in whole.summary["funnel"] if row["step"] == "input")
    kept = beyond_the_outputs(out)
    late = curate(corpus, out, SOURCES, pack | {"seed": 1})
    curate(corpus, out, SOURCES, None)
    added = curate(corpus, out, (*SOURCES, "new"), None)
    nearfield("gc", out, "--all")
    left = beyond_the_outputs(out)
    shutil.rmtree(out)
    peer = datatrove_seconds(corpus, folder, one_in)

    print_table(
        ["Step", "Source", "Documents", "Bytes", "Tokens"],
        (r.values() for r in whole.summary["funnel"]),
    )
    runs = {"A tenth": tenth, "All": whole, "Another seed": late, "A new source": added}
    rows = (
        (name, f"{run.seconds:.1f}", run.memory >> 20, run.summary["seconds"])
        for name, run in runs.items()
    )
    print_table(["Run", "Seconds", "MiB", "Stages"], rows)
    print(f"{text / 1e9:.2f} GB of text. datatrove would take {peer:,.0f} s")
    print(f"The new source changed {added.summary['written']} of {added.summary['shards']} files")
    print_target("speed-up over datatrove", peer / whole.seconds, 15)
    without_pack = whole.seconds - whole.summary["seconds"]["pack"]
    print_target("a new source, as a share of a run", added.seconds / without_pack, 0.15, True)
    worked = sum(not step["reused"] for step in late.summary["steps"][:-1])
    print_target("steps that worked before a changed one", worked, 0, at_most=True)
    print_target("disk between runs, in times the text", kept / text, 1, at_most=True)
    print(
        f"At its largest, with the outputs, the folder was {max(sizes) / text:.2f} times the text"
    )
    print_target("bytes that gc --all leaves", left, 0, at_most=True)
    print_target("time for ten times the text", whole.seconds / tenth.seconds, 12, at_most=True)
    print_target("memory, in GiB", max(run.memory for run in runs.values()) / 2**30, 2, True)


if __name__ == "__main__":
    with workspace() as scratch:
        main(scratch, *map(int, sys.argv[1:]))
