"""Any amount of text that is like a crawl: prose, other languages, junk, footers, copies and leaks.

Each word follows the one before as it does somewhere in real text of the page's language.
"""

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numba import njit
from support.common import data_file, pep_documents

from nearfield.core.compute.slicing import take
from nearfield.storage.ragged import Ragged

FILE_BYTES = 50_000_000
_PROSE = re.compile(r"[A-Z][\w\s,;'()-]+(\. [\w\s,;'()-]+)*\.")
_MEDIAN_WORDS = 550
_SITES = 2000


@njit(cache=True)
def _walk(
    words: np.ndarray, by_word: np.ndarray, edges: np.ndarray, dice: np.ndarray
) -> np.ndarray:
    found, word = np.empty(len(dice), np.int64), words[dice[0] % len(words)]
    for step, die in enumerate(dice):
        place = by_word[edges[word] + die % (edges[word + 1] - edges[word])]
        found[step] = word = words[(place + 1) % len(words)]
    return found


class _Language:
    def __init__(self, paragraphs: list[str], seed: int) -> None:
        spelled = "".join(" ".join(one.split()) + "\n" for one in paragraphs)
        distinct, self._words = np.unique(re.findall(r"\S{1,30}\s", spelled), return_inverse=True)
        self._spelled = Ragged.of_strings(distinct.tolist())
        self._by_word = np.argsort(self._words, kind="stable")
        self._edges = np.r_[0, np.cumsum(np.bincount(self._words))]
        self._rng, self._lines = np.random.default_rng(seed), list[str]()

    def text(self, words: int) -> str:
        lines = []
        while words > 0:
            if not self._lines:
                dice = self._rng.integers(1 << 30, size=1 << 18)
                walked = take(self._spelled, _walk(self._words, self._by_word, self._edges, dice))
                self._lines = walked.values.tobytes().decode().split("\n")[1:-1]
            lines.append(self._lines.pop())
            words -= lines[-1].count(" ") + 1
        return "\n".join(lines)


def _rows(name: str, kind: str) -> list[dict[str, str]]:
    with gzip.open(data_file(name, kind)) as lines:
        return list(map(json.loads, lines))


class MadePages:
    def __init__(self) -> None:
        real = defaultdict(list)
        for page in _rows("hplt.jsonl.gz", "web"):
            real[page["language"]].append(page["text"])
        prose = (one for pep in pep_documents() for one in pep["text"].split("\n\n"))
        english = [one for one in prose if len(one) > 120 and _PROSE.fullmatch(one)]
        english += pq.read_table(data_file("boolq.parquet", "benchmarks"))["passage"].to_pylist()
        self._english = _Language(english + real.pop("eng_Latn"), 0)
        self._others = [_Language(pages, 1) for pages in real.values()]
        self._footers = [self._english.text(60) for _ in range(_SITES)]
        self._leaks = [
            f"{q['question']}\n{q['answer']}" for q in _rows("gsm8k_test.jsonl.gz", "benchmarks")
        ]
        self._rng, self._earlier = random.Random(0), list[str]()

    def pages(self) -> Iterator[str]:
        rng = self._rng
        while True:
            words, kind = int(rng.lognormvariate(np.log(_MEDIAN_WORDS), 0.8)), rng.random()
            if kind < 0.1:
                yield rng.choice(self._others).text(words // 2)
            elif kind < 0.15:
                yield "\n".join([self._english.text(1)[:60]] * (words // 10 + 1))
            elif kind < 0.25 and self._earlier:
                yield f"{rng.choice(self._earlier)}\nIt was saved {rng.getrandbits(16)} times."
            else:
                page = self._english.text(words)
                page += f"\n{rng.choice(self._leaks)}" * (rng.random() < 0.001)
                page += f"\n{rng.choice(self._footers)}" * (rng.random() < 0.3)
                self._earlier += [page] * (rng.random() < 0.05)
                yield page

    def write(self, folder: Path, size: int, files: int | None = None) -> None:
        folder.mkdir(parents=True)
        pages, files = enumerate(self.pages()), files or max(size // FILE_BYTES, 2)
        for number in range(files):
            with (folder / f"{number:03d}.jsonl").open("wb") as file:
                while file.tell() < size / files:
                    count, text = next(pages)
                    record = {"id": f"{folder.name}-{count}", "text": text}
                    file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
