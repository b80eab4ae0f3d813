"""Indexing input of the usual size and of ten times that, with an embedder that costs little."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from support.common import (
    pep_documents,
    print_table,
    print_target,
    save_quick_embedder,
    workspace,
    write_corpus,
)
from support.peak_memory import with_peak

TEXT = "\n".join(document["text"] for document in pep_documents())


def snippets(count: int, length: int) -> Iterator[str]:
    starts = cycle(range(0, len(TEXT) - length, length))
    return (f"{n} {TEXT[start : start + length]}" for n, start in enumerate(islice(starts, count)))


def tiny_documents(folder: Path, count: int) -> None:
    write_corpus(folder / "a.jsonl", ({"text": text} for text in snippets(count, 30)))


def one_document(folder: Path, megabytes: int) -> None:
    (folder / "a.txt").write_text("".join(snippets(1000 * megabytes, 1000)))


def small_files(folder: Path, count: int) -> None:
    for number, text in enumerate(snippets(count, 200)):
        (folder / f"{number}.txt").write_text(text)


CASES = {
    "tiny documents": (tiny_documents, 100_000),
    "MB in one document": (one_document, 10),
    "small files": (small_files, 10_000),
}

if __name__ == "__main__":
    rows, growth = [], {}
    with workspace() as folder:
        save_quick_embedder(folder / "model")
        for name, (write, usual) in CASES.items():
            times = []
            for size in (usual, 10 * usual):
                (corpus := folder / "case" / "corpus").mkdir(parents=True)
                write(corpus, size)
                flags = "--out", folder / "case" / "index", "--model", folder / "model"
                summary, peak = with_peak("index", corpus, *flags)
                times.append(sum(summary["seconds"].values()))
                rows.append((f"{size:,} {name}", f"{times[-1]:.0f}", f"{peak / 1e6:,.0f}"))
                shutil.rmtree(folder / "case")
            growth[name] = times[1] / times[0]
    print_table(["Input", "Seconds", "Peak MB"], rows)
    for name, ratio in growth.items():
        print_target(f"time for ten times the {name}", ratio, 10, at_most=True)
