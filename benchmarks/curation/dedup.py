"""`dedup` beside datatrove and the MinHash libraries, judged by brute force, and on hard cases."""

import random
import shutil
import string
import sys
import textwrap
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import regex
from scipy import sparse
from support import copy_peers
from support.common import nearfield, print_table, print_target, race, timed, workspace
from support.real_corpus import ids_in, real_texts, write_shards

from nearfield.storage.arrays import spans

CHARACTERS, THRESHOLD = 170_000_000, 0.8
UNSPACED = r"[[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]&&[\p{L}\p{N}]]"
WORD = regex.compile(
    rf"(?V1){UNSPACED}\p{{M}}*|[\p{{L}}\p{{N}}][[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]*"
)
LIBRARIES = "rensa", "rensa_sampling", "gaoya"
RNG = random.Random(0)


def edited(text: str, share: float) -> str:
    return " ".join(w if RNG.random() > share else f"w{RNG.getrandbits(24)}" for w in text.split())


def excerpt(text: str, words: int) -> str:
    return " ".join(text.split()[RNG.randint(0, max(len(text.split()) - words, 0)) :][:words])


KINDS = {
    "same": lambda text: text,
    "wrapped": lambda text: textwrap.fill(
        " ".join(text.upper().split()), 50, break_long_words=False
    ),
    "framed": lambda text: (
        f"Home | About | Log in\n{text}\nPage {RNG.getrandbits(20)} of our mirror"
    ),
    "half": lambda text: excerpt(text, len(text.split()) // 2),
    "quoted": lambda text: excerpt(text, RNG.randint(8, 60)),
    "lightly edited": lambda text: edited(text, 0.01),
    "near the threshold": lambda text: edited(text, RNG.uniform(0.03, 0.08)),
    "shuffled": lambda text: "\n\n".join(RNG.sample(parts := text.split("\n\n"), len(parts))),
}


def with_planted(texts: dict[str, str]) -> dict[str, str]:
    """A third as many again, some of them copies of copies. A name starts with its original's."""
    pool = list(texts.items())
    for number in range(len(texts) // 3):
        kind, (name, text) = RNG.choice(list(KINDS)), RNG.choice(pool)
        pool.append((f"{original_of(name)}/{kind}-{number}", KINDS[kind](text)))
    return dict(RNG.sample(pool, len(pool)))


def original_of(name: str) -> str:
    return name.partition("/")[0]


def holders_of(texts: list[str]) -> Iterator[np.ndarray]:
    """For each text, all others that contain it, from the product of all with all."""
    rows = []
    for text in texts:
        words = WORD.findall(unicodedata.normalize("NFKD", text).casefold())
        grams = set(zip(*(words[n:] for n in range(5)), strict=False))
        rows.append(np.array([*map(hash, grams or [tuple(words) or "".join(text.split())])]))
    sizes, columns = (
        np.array(list(map(len, rows))),
        np.unique(np.concatenate(rows), return_inverse=True)[1],
    )
    matrix = sparse.csr_array((np.ones(len(columns), np.int32), columns, np.cumsum([0, *sizes])))
    transposed = matrix.T.tocsr()
    for block in spans(len(texts), 512):
        shares = (matrix[block] @ transposed).toarray() / sizes[block, None]
        for row, own in enumerate(shares, block.start):
            yield np.setdiff1d(np.flatnonzero(own >= THRESHOLD), [row])


class Truth:
    """By the share of words alone, which takes a file under a shared licence for a copy too."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.names, self.holders = np.array(list(texts)), list(holders_of(list(texts.values())))
        self.order = np.argsort([-len(text) for text in texts.values()], kind="stable")
        self.kept = np.zeros(len(texts), bool)
        for number in self.order:
            self.kept[number] = not self.kept[self.holders[number]].any()
        originals, turns = np.array(list(map(original_of, texts))), np.argsort(self.order)
        self.kin = [some[originals[some] == originals[n]] for n, some in enumerate(self.holders)]
        self.planted = [n for n in np.flatnonzero(~self.kept) if any(turns[self.kin[n]] < turns[n])]

    def judge(self, folder: Path) -> tuple[int, float, float, float]:
        """Removals, precision, and recall of the planted and of all. Either of a pair may stay."""
        kept = np.isin(self.names, list(ids_in(folder)))
        held = [kept[self.holders[number]].any() for number in np.flatnonzero(~kept)]
        planted = [kept[n] and kept[self.kin[n]].any() for n in self.planted]
        left = [kept[n] and kept[self.holders[n]].any() for n in np.flatnonzero(~self.kept)]
        return len(held), np.mean(held), 1 - np.mean(planted), 1 - np.mean(left)

    def count_breaches(self, out: Path) -> tuple[int, int]:
        """Removals for one that goes or comes later, and for one with too few of the words."""
        numbers, turns = {name: n for n, name in enumerate(self.names)}, np.argsort(self.order)
        kept, out_of_turn, too_few = ids_in(out / "corpus"), 0, 0
        for row in pq.read_table(out / "removed.parquet").to_pylist():
            one, other = numbers[row["document_id"]], numbers[row["matched"]]
            out_of_turn += turns[other] > turns[one] or row["matched"] not in kept
            too_few += other not in self.holders[one]
        return out_of_turn, too_few


def dedup(*arguments: object) -> dict[str, Any]:
    return nearfield("dedup", *arguments, "--no-server")


def raced(corpus: Path, folder: Path, rounds: int) -> dict[str, float]:
    """Ours is the whole command. The libraries are called in this process, already imported."""

    def anew(name: str) -> Path:
        shutil.rmtree(folder / name, ignore_errors=True)
        return folder / name

    runs = {"ours": lambda: print(dedup(corpus, "--out", anew("ours")))}
    runs |= {n: lambda n=n: getattr(copy_peers, n)(corpus, anew(n)) for n in LIBRARIES}
    seconds = race(runs, rounds)
    fastest = min(seconds[name] for name in LIBRARIES)
    print_target("speed-up over the fastest library", fastest / seconds["ours"], 1)
    return seconds


def beside_peers(folder: Path, texts: dict[str, str]) -> None:
    write_shards(corpus := folder / "corpus", texts)
    dedup(corpus / "0.jsonl", "--out", folder / "compiles")
    seconds = raced(corpus, folder, 3)
    peer = partial(copy_peers.datatrove_minhash, corpus, folder / "datatrove")
    seconds["datatrove"] = timed(peer)[0]
    truth, out = Truth(texts), folder / "ours"
    print(
        f"Brute force removes {(~truth.kept).sum():,}, of which {len(truth.planted):,} are planted."
    )
    rows = []
    for name, time in seconds.items():
        removed, *shares = truth.judge(out / "corpus" if name == "ours" else folder / name)
        times = f"{time:.1f}", f"{time / seconds['ours']:.1f}"
        rows.append((name, f"{removed:,}", *times, *(f"{share:.4f}" for share in shares)))
    recalls = "Recall of the planted", "Recall of all"
    print_table(["Method", "Removed", "Seconds", "Times ours", "Precision", *recalls], rows)
    out_of_turn, too_few = truth.count_breaches(out)
    print_target("removals out of turn", out_of_turn, 0, at_most=True)
    print(f"Removals that are below the threshold if signs do not count: {too_few}")
    print_target("recall of the planted copies", truth.judge(out / "corpus")[2], 0.99)
    print_target("speed-up over datatrove", seconds["datatrove"] / seconds["ours"], 10)
    again = timed(lambda: dedup(corpus, "--out", out, "--threshold", 0.7))[0]
    print(f"Another threshold takes {again:.1f} s")


def five_times_over(folder: Path, texts: dict[str, str]) -> None:
    """Each time in another alphabet, so that the share of copies stays."""
    larger = {}
    for shift in range(5):
        letters = string.ascii_lowercase[shift:] + string.ascii_lowercase[:shift]
        table = str.maketrans(string.ascii_letters, letters + letters.upper())
        larger |= {f"{shift}-{name}": text.translate(table) for name, text in texts.items()}
    write_shards(corpus := folder / "larger", larger)
    del larger
    seconds = raced(corpus, folder, 1)
    print_table(list(seconds), [[f"{time:.1f}" for time in seconds.values()]])


def hard_cases(folder: Path) -> None:
    vocabulary = list(set(WORD.findall(" ".join(real_texts(0).values()))))

    def words(count: int) -> str:
        return " ".join(RNG.choices(vocabulary, k=count))

    page, rows = words(100), []
    cases = {
        "One page, with a counter": lambda number: f"{page} {number}",
        "One header, of 60% of each": lambda _: f"{page} {words(64)}",
        "Texts of 1 to 10 words": lambda _: words(RNG.randint(1, 10)),
    }
    for name, make in cases.items():
        rows.append([name])
        for count in (100_000, 1_000_000):
            write_shards(corpus := folder / "hard", {str(n): make(n) for n in range(count)})
            summary = dedup(corpus, "--out", out := folder / "hard-out")
            rows[-1] += f"{sum(summary['seconds'].values()):.1f}", f"{summary['kept']:,}"
            print(summary["seconds"], summary["recall"])
            shutil.rmtree(corpus)
            shutil.rmtree(out)
    print_table(["Corpus", "Seconds for 100,000", "Kept", "Seconds for a million", "Kept"], rows)


def race_alone(folder: Path, corpus: Path) -> None:
    """On any folder of JSON lines."""
    dedup(min(corpus.iterdir()), "--out", folder / "compiles")
    seconds = raced(corpus, folder, 3)
    print_table(list(seconds), [[f"{time:.1f}" for time in seconds.values()]])


def everything(folder: Path) -> None:
    planted = with_planted(real_texts(CHARACTERS))
    beside_peers(folder, planted)
    five_times_over(folder, planted)
    hard_cases(folder)


if __name__ == "__main__":
    with workspace() as scratch:
        if sys.argv[1:]:
            race_alone(scratch, Path(sys.argv[1]))
        else:
            everything(scratch)
