"""The rule of `dedup` by brute force, copies to plant, and readers of what these jobs write."""

import json
import random
import re
import textwrap

import pyarrow.parquet as pq
import tiny


def grams(text):
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.casefold())
    return {tuple(words[n : n + 5]) for n in range(max(len(words) - 4, 1))}


def share(text, other):
    return len(grams(text) & grams(other)) / len(grams(text))


def kept_by_rule(texts, threshold=0.8, ranks=None, others=()):
    held, kept = [grams(text) for text in others], set()
    for name in sorted(texts, key=lambda name: (-ranks[name] if ranks else 0, -len(texts[name]))):
        own = grams(texts[name])
        if not any(len(own & theirs) / len(own) >= threshold for theirs in held):
            held.append(own)
            kept.add(name)
    return [name for name in texts if name in kept]


def edited(text, changes, rng):
    words = text.split()
    for place in rng.sample(range(len(words)), min(changes, len(words))):
        words[place] = rng.choice(tiny.WORDS)
    return " ".join(words)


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
