"""The rule of `dedup` by brute force, copies to plant, and readers of what these jobs write."""

import json
import random
import re
import textwrap
from collections import Counter
from functools import cache
from itertools import groupby
from statistics import median_low

import pyarrow.parquet as pq
import tiny


def words(text):
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.casefold())


@cache
def in_order(text):
    """Its grams. These texts have no signs."""
    own = words(text)
    return [tuple(own[n : n + 5]) for n in range(max(len(own) - 4, 1))]


@cache
def grams(text):
    return frozenset(in_order(text))


def share(text, other):
    return len(grams(text) & grams(other)) / len(grams(text))


def holders_in(texts):
    return Counter(gram for some in set(map(grams, texts)) for gram in some)


def stretches(text, other):
    """Each run of grams that the other lacks, the words that only it has, and the gram beside."""
    own = in_order(text)
    for is_shared, run in groupby(range(len(own)), lambda n: own[n] in grams(other)):
        if not is_shared:
            first, stop = (run := list(run))[0], run[-1] + 1
            only = words(text)[first + 4 if first else 0 : stop if stop < len(own) else None]
            yield own[first:stop], only, own[first - 1 if first else stop]


def has_own_text(text, other, holders, threshold):
    def rarity(run):
        return median_low(map(holders.get, run))

    theirs = {beside: (run, only) for run, only, beside in stretches(other, text)}
    moved = {word for _, only, _ in stretches(other, text) if len(only) < 24 for word in only}
    passages, slots, telling = [], [], 0
    for run, only, beside in stretches(text, other):
        their_run, their_words = theirs.get(beside, ([], []))
        new, around = [w for w in only if w not in {*their_words[:24], *moved}], holders[beside]
        mine, its = ([2 * holders[gram] > around for gram in one] for one in (run, their_run[:24]))
        in_slot = 2 * rarity(run) <= around and not (any(its) and (all(its) or any(mine)))
        tell = sum(not re.search(r"\d", word) for word in new)
        if len(only) >= 24 or len(new) >= 8:
            passages.append((rarity(run), run))
        elif tell and (around < 3 or 2 * around <= rarity(in_order(text))):
            passages.append((max(rarity(run), around), run))
            telling += tell
        elif new and (in_slot or 2 * around <= rarity(in_order(text))):
            slots.append((rarity(run) if in_slot else max(rarity(run), around), run))
            telling += tell
    own = passages + slots * (telling >= 3)
    for level in {max(level, 2) for level, _ in own}:
        lacking = sum(holders[gram] <= level for its, run in own if its <= level for gram in run)
        rare = sum(holders[gram] <= level for gram in in_order(text))
        if (rare - lacking) / rare < threshold:
            return True
    return False


def is_copy(text, other, holders, threshold=0.8):
    if not (lacking := len(grams(text) - grams(other))):
        return True
    held = (len(grams(text)) - max(lacking, 5)) / len(grams(text))
    return held >= threshold and not has_own_text(text, other, holders, threshold)


def kept_by_rule(texts, threshold=0.8, ranks=None, others=()):
    held, kept, holders = list(others), set(), holders_in([*texts.values(), *others])
    for name in sorted(texts, key=lambda name: (-ranks[name] if ranks else 0, -len(texts[name]))):
        if not any(is_copy(texts[name], other, holders, threshold) for other in held):
            held.append(texts[name])
            kept.add(name)
    return [name for name in texts if name in kept]


def edited(text, changes, rng):
    own = text.split()
    for place in rng.sample(range(len(own)), min(changes, len(own))):
        own[place] = rng.choice(tiny.WORDS)
    return " ".join(own)


def with_copies(count, seed=0):
    """Originals, and copies of many kinds, of copies too, on both sides of any threshold."""
    rng, texts = random.Random(seed), tiny.documents(count, seed, (1, 300))
    kinds = {
        "same": lambda text: text,
        "wrapped": lambda text: textwrap.fill(text.upper().replace(" ", ", "), 30),
        "excerpt": lambda text: " ".join(text.split()[rng.randint(0, 20) :][: rng.randint(1, 60)]),
        "edited": lambda text: edited(text, rng.randint(1, 12), rng),
        "joined": lambda text: f"{text} {rng.choice(list(texts.values()))}",
    }
    for number in range(2 * count):
        kind = rng.choice(list(kinds))
        texts[f"{kind}-{number}"] = kinds[kind](rng.choice(list(texts.values())))
    return dict(rng.sample(list(texts.items()), len(texts)))


def lines(out):
    return [
        line for path in sorted(out.glob("corpus/*")) for line in path.read_bytes().splitlines()
    ]


def records(out):
    return list(map(json.loads, lines(out)))


def ids(out):
    return [record["id"] for record in records(out)]


def removed(out):
    return pq.read_table(out / "removed.parquet").to_pylist()
