"""`decontaminate` beside `decon` and datatrove, on leaks of every form and on text that has none.

The plants are made from the files' own columns, and owe nothing to how Nearfield reads those. Flags
such as --semantic are passed on to it, and then the peers do not run.
"""

import csv
import gzip
import json
import random
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from support import leak_peers
from support.common import data_file, nearfield, pep_documents, print_table, print_target, workspace
from support.real_corpus import write_shards

from nearfield.core.benchmarks.items.mmlu import flat
from nearfield.core.benchmarks.items.reading import read_any_benchmark
from nearfield.core.benchmarks.items.shape import Named

PLANTED, AROUND = 300, 1500  # of each form, and characters of a PEP on each side of one
RNG, FLAGS = random.Random(0), sys.argv[1:]
PEPS = [str(one["text"]) for one in pep_documents()]
NAMES = "Amara Bodhi Celine Dmitri Esme Farid Greta Hiro Ines Jonas Kavya Lorenzo".split()  # noqa: SIM905


class Item(NamedTuple):
    question: str
    right: str
    whole: str


def rows_of(name: str, folder: str = "benchmarks") -> list[dict[str, Any]]:
    if name.endswith(".parquet"):
        return pq.read_table(data_file(name, folder)).to_pylist()
    with gzip.open(data_file(name, folder)) as lines:
        return list(map(json.loads, lines))


def choosing(question: str, choices: list[str], right: int) -> Item:
    lines = (f"{letter}. {choice}" for letter, choice in zip("ABCDE", choices, strict=False))
    return Item(question, choices[right], "\n".join([question, *lines]))


def arc(row: dict[str, Any]) -> Item:
    choices = row["choices"]
    return choosing(row["question"], choices["text"], choices["label"].index(row["answerKey"]))


def boolq(row: dict[str, Any]) -> Item:
    question, right = f"{row['question']}?", "yes" if row["answer"] else "no"
    return Item(question, right, f"{row['passage']}\nQuestion: {question}\nAnswer: {right}")


ITEMS = {
    "arc_easy.parquet": arc,
    "arc_challenge.parquet": arc,
    "boolq.parquet": boolq,
    "piqa.parquet": lambda row: choosing(row["goal"], [row["sol1"], row["sol2"]], row["label"]),
    "winogrande.parquet": lambda row: choosing(
        row["sentence"], [row["option1"], row["option2"]], int(row["answer"]) - 1
    ),
    "gsm8k_test.jsonl.gz": lambda row: Item(
        row["question"], row["answer"].split()[-1], f"{row['question']}\n{row['answer']}"
    ),
    "humaneval.jsonl.gz": lambda row: Item(
        row["prompt"], row["canonical_solution"], row["prompt"] + row["canonical_solution"]
    ),
}


def mmlu() -> Iterator[Item]:
    for path in sorted(data_file("test", "mmlu").glob("*.csv")):
        with path.open(newline="") as file:
            yield from (choosing(r[0], r[1:5], "ABCD".index(r[5])) for r in csv.reader(file))


def in_a_pep(text: str) -> str:
    pep = RNG.choice(PEPS)
    cut = max(pep.find(" ", RNG.randrange(len(pep))), 0)
    return f"{pep[max(cut - AROUND, 0) : cut]} {text} {pep[cut : cut + AROUND]}"


def variant(question: str) -> str:
    """With other names, and another value for every number in digits."""
    names = {
        name: RNG.choice(NAMES)
        for name in re.findall(r"\b[A-Z][a-z]+", question)
        if name.lower() not in SMALL
    }
    question = re.sub(r"\b[A-Z][a-z]+", lambda name: names.get(name[0], name[0]), question)
    return re.sub(r"\d+", lambda number: str(int(number[0]) + RNG.randint(1, 9)), question)


GSM8K = rows_of("gsm8k_test.jsonl.gz")
SMALL = {word for row in GSM8K for word in re.findall(r"\b[a-z]+", row["question"])}
Groups = dict[str, tuple[list[str], float]]  # the texts, and the least share to remove or the most


def copies_and_clean_text() -> Groups:
    every = {name: list(map(read, rows_of(name))) for name, read in ITEMS.items()}
    groups: Groups = {}
    for name, items in (every | {"mmlu": list(mmlu())}).items():
        some, name = RNG.sample(items, min(PLANTED, len(items))), name.partition(".")[0]
        groups[f"{name}, whole"] = [in_a_pep(one.whole) for one in some], 0.98
        cards = [in_a_pep(f"Q: {one.question}\nA: {one.right}") for one in some]
        groups[f"{name}, flashcards"] = cards, 0.9
    pages = [row["text"] for row in rows_of("hplt.jsonl.gz", "web")]
    return groups | {"Nothing: PEPs": (PEPS, 0), "Nothing: web pages": (pages, 0)}


def rewordings_and_look_alikes() -> Groups:
    """The lines were fitted on the even ones of the rewordings and of the training problems."""
    reworded = [row["text"] for row in rows_of("gsm8k_reworded.jsonl.gz")][1::2]
    training = [f"{row['question']}\n{row['answer']}" for row in rows_of("gsm8k_train.jsonl.gz")]
    return {
        "gsm8k reworded": (reworded, 0.9),
        "gsm8k reworded, in PEPs": (list(map(in_a_pep, reworded)), 0.85),
        "gsm8k variants": ([variant(row["question"]) for row in RNG.sample(GSM8K, PLANTED)], 0.9),
        "Nothing: gsm8k_train": (training, 0.003),
    }


def measure(folder: Path, groups: Groups, data: list[Path]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    texts = {
        f"{name}/{n}": text for name, (some, _) in groups.items() for n, text in enumerate(some)
    }
    write_shards(corpus := folder / "corpus", texts)
    summary = nearfield("decontaminate", corpus, "--data", *data, "--out", folder / "ours", *FLAGS)
    removed = pq.read_table(folder / "ours" / "removed.parquet").to_pylist()
    gone = {"Nearfield": {row["document_id"] for row in removed}}
    items = [
        q for path in data for q in flat(read_any_benchmark(path, Named(), None).benchmark.test)
    ]
    for peer in () if FLAGS else ("decon", "datatrove"):
        getattr(leak_peers, f"write_for_{peer}")(items, folder / f"{peer}-items")
        gone[peer] = getattr(leak_peers, peer)(corpus, folder / f"{peer}-items", folder / peer)
    counts = {method: Counter(one.partition("/")[0] for one in ids) for method, ids in gone.items()}
    rows = (
        [
            name,
            len(some),
            *(f"{own[name]} ({own[name] / len(some):.1%})" for own in counts.values()),
        ]
        for name, (some, _) in groups.items()
    )
    print_table(["Planted", "Documents", *counts], rows)
    for name, (some, share) in groups.items():
        is_clean = name.startswith("Nothing")
        print_target(name, counts["Nearfield"][name] / len(some), share, at_most=is_clean)
    for one in summary["benchmarks"]:
        print(f"{one['name']}: {one['too_short']} too short, {one['no_flashcard']} only whole")
    for row in (row for row in removed if row["document_id"].startswith("Nothing")):
        print(f"{row['document_id']}: {row['reason']}, {row['matched']}: {row['passages']!r:.300}")


if __name__ == "__main__":
    with workspace() as scratch:
        nearfield("server", "start")
        everything = [*(data_file(name, "benchmarks") for name in ITEMS), data_file("", "mmlu")]
        measure(scratch / "work", copies_and_clean_text(), everything)
        gsm8k = [data_file("gsm8k_test.jsonl.gz", "benchmarks")]
        measure(scratch / "work", rewordings_and_look_alikes(), gsm8k)
