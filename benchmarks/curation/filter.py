"""`filter` beside datatrove and the libraries for languages. An argument scales its size."""

import gzip
import json
import random
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from support import filter_peers
from support.common import (
    data_file,
    nearfield,
    pep_documents,
    print_table,
    print_target,
    race,
    timed,
    workspace,
)
from support.copy_peers import CORES
from support.real_corpus import ids_in, write_shards
from support.source_corpus import source_texts

from nearfield.core.curation.filter.codes import CODES
from nearfield.core.curation.filter.language import identify
from nearfield.core.curation.filter.texts import Texts
from nearfield.storage.ragged import Ragged

SCALE = float(sys.argv[1]) if sys.argv[1:] else 1
RACE_BYTES = 40_000_000
LARGE = {"eng": "en", "deu": "de", "spa": "es", "rus": "ru", "tur": "tr", "hin": "hi", "zho": "zh"}
ALL_RULES = ",".join(filter_peers.ALL_RULES)
RNG = random.Random(0)


def web_pages() -> dict[str, list[str]]:
    """By language. Without the dots between a page's halves, or the sentences that were broken
    off there, for which the rules would remove nearly all."""

    def whole(half: str) -> str:
        return (
            ended[0] if len(half) >= 490 and (ended := re.match(r"(?s).*[.!?。।]", half)) else half
        )

    pages: dict[str, list[str]] = {code: [] for code in LARGE.values()}
    for page in map(
        json.loads, gzip.decompress(data_file("hplt.jsonl.gz", "web").read_bytes()).splitlines()
    ):
        if page["language_is_right"] and (code := LARGE.get(page["language"][:3])):
            pages[code].append("\n".join(map(whole, page["text"].split("\n..........\n"))))
    return pages


def wikipedia() -> list[str]:
    passages = pq.read_table(data_file("boolq.parquet", "benchmarks"))["passage"].to_pylist()
    return list(dict.fromkeys(passages))


def our_languages(strings: list[str]) -> list[str]:
    texts, rows = Ragged.of_strings(strings), np.arange(len(strings))
    found = identify(Texts(rows, texts.values, texts.offsets[:-1], texts.offsets[1:], rows < 0))
    return [CODES[code] for code in found[:, 0]]


def languages(pages: dict[str, list[str]]) -> None:
    labels = np.array([code for code, own in pages.items() for _ in own])
    texts = [text for own in pages.values() for text in own]
    methods: dict[str, Callable[[list[str]], list[str]]] = {"ours": our_languages}
    for name, detect in filter_peers.language_libraries().items():
        methods[name] = lambda texts, detect=detect: list(map(detect, texts))
    rows, size = [], len("".join(texts).encode())
    for name, method in methods.items():
        method(texts[:10])
        start, right = time.process_time(), np.array(method(texts)) == labels
        speed = size / (time.process_time() - start) / 1e6
        worst = min(pages, key=lambda code: right[labels == code].mean())
        least = f"{right[labels == worst].mean():.4f} ({worst})"
        rows.append((name, f"{right.mean():.4f}", least, f"{speed:.1f}"))
    print_table([f"On {len(texts):,} pages", "Right", "At worst", "MB/s on a core"], rows)
    print_target("pages with their labelled language", float(rows[0][1]), 0.99)
    mains = RNG.choices(list(pages), k=1000)
    mixed = ["\n".join(RNG.sample(mix_of(pages, main), 20)) for main in mains]
    share = np.mean(np.array(our_languages(mixed)) == mains)
    print(f"Of texts of 20 pages, 4 of them in another language, the main one is found in {share}")


def mix_of(pages: dict[str, list[str]], main: str) -> list[str]:
    other = RNG.choice([code for code in pages if code != main])
    return RNG.sample(pages[main], 16) + RNG.sample(pages[other], 4)


def ours(corpus: Path, out: Path, *flags: str) -> dict[str, Any]:
    shutil.rmtree(out, ignore_errors=True)
    return nearfield("filter", corpus, "--out", out, "--no-server", *flags)


def agreement(folder: Path, pages: dict[str, list[str]]) -> None:
    def some(texts: list[str], count: int) -> list[str]:
        return RNG.sample(texts, min(len(texts), int(count * SCALE)))

    files = (text for _, text in zip(range(3000), source_texts(), strict=False))
    kinds = {
        "Web pages": pages["en"],
        "Wikipedia": some(wikipedia(), 2000),
        "PEPs": some([one["text"] for one in pep_documents() if len(one["text"]) < 20_000], 200),
        "Source files": some([text for text in files if 0 < len(text) < 10_000], 300),
    }
    texts = {f"{kind}/{n}": text for kind, own in kinds.items() for n, text in enumerate(own)}
    write_shards(corpus := folder / "kinds", texts)
    rows, of_kind = [], np.array([name.partition("/")[0] for name in texts])
    for rules in (*filter_peers.ALL_RULES, ALL_RULES):
        ours(corpus, out := folder / "ours", "--rules", rules, "--rules-for", "all")
        listed = pq.read_table(out / "removed.parquet").to_pylist()
        reasons = {row["document_id"]: row["reason"] for row in listed if not row["passages"]}
        with ProcessPoolExecutor(CORES, get_context("fork")) as pool:
            reason = partial(filter_peers.datatrove_reason, rules.split(","))
            theirs = list(pool.map(reason, texts.values(), chunksize=20))
        both = list(zip(map(reasons.get, texts), theirs, strict=True))
        same, go = np.array([(bool(a) == bool(b), bool(b)) for a, b in both]).T
        each = (f"{same[of_kind == k].mean():.4f} ({go[of_kind == k].mean():.0%})" for k in kinds)
        rows.append((rules, *each))
        print(f"{rules}, ours and theirs:", Counter(p for p in both if bool(p[0]) != bool(p[1])))
        print_target(f"datatrove's decision with {rules}", same.mean(), 0.98)
    print_table(
        ["Same decision (it removes)", *(f"{k}: {len(v):,}" for k, v in kinds.items())], rows
    )


def speed(folder: Path, pages: dict[str, list[str]]) -> None:
    """On pages of several real paragraphs, of which a quarter are not English."""
    english, texts, size = pages["en"] + wikipedia(), {}, 0
    while size < RACE_BYTES * SCALE:
        own = english if RNG.random() < 0.75 else pages[RNG.choice(list(pages)[1:])]
        texts[str(len(texts))] = text = "\n".join(["Home", *RNG.sample(own, RNG.randint(1, 9))])
        size += len(text.encode())
    write_shards(corpus := folder / "pages", texts)
    run = partial(ours, corpus, folder / "ours", "--language", "en", "--rules", ALL_RULES)
    stage = run()["seconds"]["filter"]
    seconds = race({"ours": run}, 3)
    peer = corpus, folder / "datatrove", filter_peers.datatrove_steps()
    seconds["datatrove"] = timed(partial(filter_peers.datatrove_filtered, *peer))[0]
    kept = {"ours": ids_in(folder / "ours/corpus"), "datatrove": ids_in(folder / "datatrove")}
    rows = [
        (n, f"{len(kept[n]):,}", f"{s:.1f}", f"{size / s / 1e6:.2f}") for n, s in seconds.items()
    ]
    print_table(["From files to files", "Kept", "Seconds", "MB/s"], rows)
    print(f"Our stage alone reads {size / stage / 1e6:.0f} MB/s")
    same = 1 - len(kept["ours"] ^ kept["datatrove"]) / len(texts)
    print_target("datatrove's decision with the language too", same, 0.98)
    print_target("speed-up over datatrove", seconds["datatrove"] / seconds["ours"], 20)


if __name__ == "__main__":
    with workspace() as scratch:
        web = web_pages()
        agreement(scratch, web)
        speed(scratch, web)
        languages(web)
