"""`dedup` and its peers on distinct problems under a shared prompt, with true copies planted.

A folder of HTML pages, if one is named, is cleaned too.
"""

import gzip
import json
import random
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support import copy_peers
from support.common import (
    data_file,
    nearfield,
    pep_documents,
    print_table,
    print_target,
    workspace,
    write_corpus,
)
from support.html_pages import page_texts
from support.real_corpus import ids_in, write_shards

PROBLEMS, COPIES = 2000, 600
PEERS = "rensa", "gaoya", "datatrove_minhash"
RNG = random.Random(0)
Problem = tuple[str, str]
Record = dict[str, Any]


def problems(name: str) -> list[Problem]:
    with gzip.open(data_file(name, "benchmarks")) as lines:
        return [(row["question"], row["answer"]) for row in map(json.loads, lines)]


def mistyped(problem: Problem) -> Problem:
    """In one word of the longer of its two texts."""
    texts = [text.split(" ") for text in problem]
    words = max(texts, key=len)
    words[RNG.choice([n for n, word in enumerate(words) if word.isalpha()])] += "e"
    return " ".join(texts[0]), " ".join(texts[1])


FORMS: dict[str, Callable[[Problem], Problem]] = {
    "same": lambda one: one,
    "wrapped": lambda one: (textwrap.fill(one[0].upper(), 40), textwrap.fill(one[1], 40)),
    "quoted": lambda one: (f"“{one[0].replace(chr(39), '’')}”", textwrap.indent(one[1], "> ")),
    "signed": lambda one: (one[0], f"{one[1]}\nHope this helps!"),
    "mistyped": mistyped,
}


def chat(*turns: str, system: str = "") -> Record:
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}


def templates() -> dict[str, tuple[Callable[[str, str], Record], float]]:
    """Each with the share of distinct problems that may be lost."""
    prose = " ".join(document["text"] for document in pep_documents()).split()[50_000:]
    shots = problems("gsm8k_test.jsonl.gz")[:5]
    shown = "".join(f"Question: {question}\nAnswer: {answer}\n\n" for question, answer in shots)
    licence = Path("/usr/share/common-licenses/Apache-2.0").read_text()
    return {
        **{
            f"System prompt of {size:,} words": (
                lambda *turns, size=size: chat(*turns, system=" ".join(prose[:size])),
                0,
            )
            for size in (50, 500, 5000)
        },
        "Five shots, as turns": (lambda *turns: chat(*sum(shots, ()), *turns), 0.005),
        "Five shots, in the user's turn": (lambda q, a: chat(f"{shown}Question: {q}", a), 0.005),
        "Five shots, as one text": (
            lambda q, a: {"text": f"{shown}Question: {q}\nAnswer: {a}"},
            0.005,
        ),
        "Apache's licence, as one text": (lambda q, a: {"text": f"{licence}\n{q}\n{a}"}, 0.005),
    }


def flat(record: Record) -> str:
    """The peers read only a text."""
    return record.get("text") or "\n\n".join(turn["content"] for turn in record["messages"])


def kept_by_each(folder: Path, records: dict[str, Record]) -> dict[str, set[str]]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write_corpus(folder / "in.jsonl", ({"id": name} | one for name, one in records.items()))
    nearfield("dedup", folder / "in.jsonl", "--out", folder / "ours")
    write_shards(folder / "flat", {name: flat(one) for name, one in records.items()})
    for peer in PEERS:
        getattr(copy_peers, peer)(folder / "flat", folder / peer)
    return {"Nearfield": ids_in(folder / "ours" / "corpus")} | {
        p: ids_in(folder / p) for p in PEERS
    }


def under_templates(folder: Path) -> None:
    distinct = dict(enumerate(problems("gsm8k_train.jsonl.gz")[:PROBLEMS]))
    planted = {f"{number}-original": one for number, one in distinct.items()}
    for copy, number in enumerate(RNG.choices(list(distinct), k=COPIES)):
        form = RNG.choice(list(FORMS))
        planted[f"{number}-{copy}-{form}"] = FORMS[form](distinct[number])
    planted, rows = dict(RNG.sample(list(planted.items()), len(planted))), []
    for name, (make, allowed) in templates().items():
        rows.append([name])
        for method, kept in kept_by_each(
            folder, {n: make(*one) for n, one in planted.items()}
        ).items():
            # Any one of a problem's copies may stand for it.
            left = Counter(one.partition("-")[0] for one in kept)
            lost, gone = 1 - len(left) / PROBLEMS, 1 - (len(kept) - len(left)) / COPIES
            rows[-1].append(f"{lost:.2%} lost, {gone:.1%} gone")
            if method == "Nearfield":
                print_target(f"{name}: problems lost", lost, allowed, at_most=True)
                print_target(f"{name}: copies gone", gone, 0.99)
    print_table(["Template", "Nearfield", *PEERS], rows)


def on_a_site(folder: Path, site: Path) -> None:
    pages = {name: {"text": text} for name, text in page_texts(site).items()}
    kept = kept_by_each(folder, pages)
    print_table(["Pages", *kept], [[len(pages), *(len(pages) - len(k) for k in kept.values())]])


if __name__ == "__main__":
    with workspace() as scratch:
        nearfield("server", "start")
        under_templates(scratch / "work")
        for named in sys.argv[1:]:
            on_a_site(scratch / "work", Path(named))
