"""`trim` judged by brute force, its speed beside `dedup`, and its memory.

Arguments: the megabytes to time, then any folders of HTML pages to judge beside the PEPs.
"""

import json
import shutil
import string
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow.parquet as pq
import regex
from support.common import nearfield, print_table, print_target, race, workspace
from support.html_pages import page_texts
from support.peak_memory import with_peak
from support.real_corpus import real_texts, write_shards

from nearfield.core.curation.trim.guards import CODE, guards_of
from nearfield.core.text.characters import folding
from nearfield.core.text.signs import read_signs
from nearfield.storage.ragged import Ragged

MEGABYTES, SIZE, MEMORY = 170, 50, 320 << 20
UNSPACED = r"[[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]&&[\p{L}\p{N}]]"
WORD = regex.compile(
    rf"(?V1){UNSPACED}\p{{M}}*|[\p{{L}}\p{{N}}][[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]*"
)
STOP = regex.compile(r"""[^\n]*?([.!?…]["')\]*_»”’]*(\s|\Z)|[。！？])""")
ABBREVIATED = regex.compile(
    r"(?i).|\d.|al|approx|c[af]|[djmns]r|eq|etc|fig|inc|ltd|mr?s|prof|st|vol|vs"
)


@cache
def signs_in(gap: str) -> int:
    """With a letter on each side. Which signs count is taken from `dedup`."""
    text = np.frombuffer(f"{gap}x".encode(), np.uint8).astype(np.int64)
    with np.errstate(over="ignore"):
        return int(read_signs(text, len(gap[0].encode()), len(gap[:-1].encode()), folding())[0])


class Read(NamedTuple):
    text: str
    spans: list[tuple[int, int]]  # of its words
    repeats: np.ndarray  # marks the windows that stand earlier

    @classmethod
    def all_of(cls, texts: dict[str, str]) -> Iterator[Self]:
        """Every window is looked up by its very words, and the signs between them."""
        first, numbers = {}, {}
        for name, text in texts.items():
            found = list(WORD.finditer(text))
            words = (unicodedata.normalize("NFKD", one[0]).casefold() for one in found)
            row = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)
            gaps = (text[one.end() - 1 : two.start() + 1] for one, two in pairwise(found))
            between = [numbers.setdefault(signs_in(gap), len(numbers)) for gap in gaps]
            repeats, row = np.zeros(len(row), bool), np.insert(row, range(1, len(row)), between)
            for n in range(len(found) - SIZE + 1):
                holder, place = first.setdefault(row[2 * n :][: 2 * SIZE - 1].tobytes(), (name, n))
                repeats[n] = holder != name or place + SIZE <= n
            yield cls(text, [one.span() for one in found], repeats)

    def covered(self) -> np.ndarray:
        return np.convolve(self.repeats, np.ones(SIZE))[: len(self.spans)] > 0

    def outside_code(self) -> np.ndarray:
        """Its repeats. What is code is taken from `trim`."""
        texts = Ragged.of_strings([self.text])
        guards = guards_of(texts, np.zeros(1, bool), False, False)[texts.values & 0xC0 != 0x80]
        before, windows = np.r_[0, np.cumsum(guards >= CODE)], np.flatnonzero(self.repeats)
        starts, stops = np.array(self.spans).T
        free = np.zeros_like(self.repeats)
        free[windows] = before[starts[windows]] == before[stops[windows + SIZE - 1]]
        return free

    def ends(self, plain: bool) -> tuple[list[int], list[int]]:
        """The words before which a cut may start, and stop. `plain` takes every line's end."""
        text, count = self.text, len(self.spans)
        starts, stops = [count], [count]
        in_sentence = bool(STOP.match(text[self.spans[-1][1] :]))
        for word in range(count - 1, 0, -1):
            (first, start), stop = self.spans[word - 1], self.spans[word][0]
            gap, leads_on = text[start:stop], False
            if STOP.match(gap + "x"):
                if "\n" not in gap and gap[0] == "." and ABBREVIATED.fullmatch(text[first:start]):
                    continue
                in_sentence = True
            elif "\n" not in gap:
                continue
            elif not plain:
                line, (rest, below, *more) = text.rfind("\n", 0, start) + 1, gap.split("\n")
                if text[stop].islower() or gap[0] == ",":
                    goes_on = 40 <= start - line <= 120
                else:
                    following = text[start + len(rest) + 1 :][:500].partition("\n")[0]
                    is_item = regex.match(r"\s*([^\w\s] |\d\.)", following)
                    goes_on = 50 <= start - line <= 80 and len(following) <= 80 and not is_item
                if in_sentence and goes_on and not more:
                    continue
                whole = (text[line:start] + rest).rstrip()
                in_sentence = whole[-1] == ":"
                is_underlined = len(regex.match("[-=~^]*", below)[0]) >= max(len(whole), 3)
                is_title = len(whole) <= 120 and (whole[0] == "#" or is_underlined)
                leads_on = is_title or whole[-1] == ":"
            starts.append(word)
            stops += [word] * (not leads_on)
        return [0, *starts[::-1]], [0, *stops[::-1]]

    def to_cut(self, plain: bool) -> np.ndarray:
        marks, cuts = np.zeros(len(self.spans), bool), []
        starts, stops = self.ends(plain)
        repeats = self.repeats if plain else self.outside_code()
        for first, end in np.flatnonzero(np.diff(np.r_[False, repeats])).reshape(-1, 2):
            start = starts[bisect_left(starts, first)]
            stop = stops[bisect_right(stops, end + SIZE - 1) - 1]
            if stop - start >= SIZE:
                marks[start:stop] = True
                cuts.append((start, stop, start - first, end + SIZE - 1 - stop))
        gaps = [two[0] - one[1] for one, two in pairwise(cuts) if max(one[3], two[2]) >= 3]
        scraps = [gap for gap in gaps if 8 <= gap < 2 * SIZE]
        return marks & (plain or len(scraps) < 3 or 2 * sum(scraps) <= (~marks).sum())


def accuracy(folder: Path, name: str, texts: dict[str, str]) -> list[object]:
    write_shards(corpus := folder / "judged", texts)
    nearfield("trim", corpus, "--out", out := folder / "judged-out", "--no-server")
    cuts, counts = {}, np.zeros(6, int)
    for row in pq.read_table(out / "removed.parquet").to_pylist():
        cuts.setdefault(row["document_id"], []).append((row["start"], row["stop"]))
    for document, read in zip(texts, Read.all_of(texts), strict=True):
        ours = np.zeros(len(read.spans), bool)
        for start, stop in cuts.get(document, ()):
            ours[bisect_left(read.spans, (start,)) : bisect_left(read.spans, (stop,))] = True
        if read.repeats.any() or ours.any():
            rule, plain = read.to_cut(plain=False), read.to_cut(plain=True)
            marks = ours, rule, ours & rule, plain, ours & plain, ours & ~read.covered()
            counts += [one.sum() for one in marks]
    shutil.rmtree(corpus)
    cut, rule, of_rule, plain, of_plain, beyond = counts.tolist()
    print_target(f"share of brute force's words in {name}", of_rule / rule, 0.99)
    print_target(f"words beyond the repeated ones in {name}", beyond, 0, at_most=True)
    return [name, f"{cut:,}", f"{of_rule / rule:.4f}", beyond, f"{of_plain / plain:.4f}"]


def speed(folder: Path, texts: dict[str, str]) -> None:
    write_shards(corpus := folder / "timed", texts)

    def run(job: str, *flags: str, source: Path = corpus) -> None:
        print(job, nearfield(job, source, "--out", folder / job, "--no-server", *flags)["seconds"])
        shutil.rmtree(folder / job)

    for job in ("dedup", "trim"):  # which compiles
        run(job, source=corpus / "0.jsonl")
    names = "dedup", "trim", "trim --code"
    seconds = race({name: lambda name=name: run(*name.split()) for name in names}, 3)
    print_table(["Command", "Seconds"], [(name, f"{time:.1f}") for name, time in seconds.items()])
    print_target("speed as a share of dedup's", seconds["dedup"] / seconds["trim"], 0.5)
    shutil.rmtree(corpus)


def memory(folder: Path, texts: dict[str, str], size: int) -> None:
    """The texts again in other alphabets, so that the share of repeats stays."""
    (corpus := folder / "large").mkdir()
    times = -(-size // sum(map(len, texts.values())))
    for number in range(times):
        letters = "".join(np.random.default_rng(number).permutation([*string.ascii_lowercase]))
        table = str.maketrans(string.ascii_letters, letters + letters.upper())
        with (corpus / f"{number}.jsonl").open("w") as file:
            file.writelines(json.dumps({"text": t.translate(table)}) + "\n" for t in texts.values())
    flags = "--memory", MEMORY, "--code", "--no-server"
    summary, peak = with_peak("trim", corpus, "--out", folder / "large-out", *flags)
    text = sum(path.stat().st_size for path in corpus.iterdir())
    row = *(n >> 20 for n in (text, MEMORY, peak)), f"{sum(summary['seconds'].values()):.0f}"
    print_table(["Text, MiB", "--memory, MiB", "Peak, MiB", "Seconds"], [row])
    print_target("peak as a share of --memory", peak / MEMORY, 1, at_most=True)
    print_target("text as a multiple of --memory", text / MEMORY, 10)


def main(folder: Path, megabytes: int, sites: list[Path]) -> None:
    judged = {"PEPs": real_texts(0)}
    if sites:
        judged["HTML"] = {f"{s}/{name}": t for s in sites for name, t in page_texts(s).items()}
    rows = [accuracy(folder, name, texts) for name, texts in judged.items()]
    print_table(["Text", "Words cut", "Of brute force's", "Beyond", "Of a plain rule's"], rows)
    speed(folder, texts := real_texts(megabytes * 10**6))
    memory(folder, texts, 10 * MEMORY * megabytes // MEGABYTES)


if __name__ == "__main__":
    with workspace() as scratch:
        main(scratch, int(sys.argv[1]) if sys.argv[1:] else MEGABYTES, [*map(Path, sys.argv[2:])])
