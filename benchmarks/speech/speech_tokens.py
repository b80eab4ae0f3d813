"""Plans with a budget of tokens, beside 30 by 2 buckets made as NeMo makes them."""

import csv
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from lhotse import load_manifest
from support.common import TOKENIZER, data_file, print_table, print_target

from nearfield.core.models.locating import locate_tokenizer
from nearfield.core.speech import measures
from nearfield.core.speech.planner import Planner
from nearfield.core.speech.rules import Rules
from nearfield.core.text.tokenizer import load_tokenizer
from nearfield.storage.speech.plan import Epoch

BUDGET, RANKS, EPOCHS, LONGEST, NEAREST = 600, 8, 4, 40, 30


def supervised(name: str) -> list[tuple[float, str]]:
    segments = load_manifest(data_file(f"manifests/lhotse/{name}_supervisions.jsonl.gz", "speech"))
    return [(segment.duration, segment.text.lower()) for segment in segments]


def common_voice() -> list[tuple[float, str]]:
    def rows(name: str) -> list[dict[str, str]]:
        with data_file(f"manifests/commonvoice/{name}.tsv", "speech").open() as file:
            return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    seconds = {row["clip"]: int(row["duration[ms]"]) / 1000 for row in rows("clip_durations")}
    return [(seconds[row["path"]], row["sentence"]) for row in rows("validated")]


CORPORA = {
    "LibriSpeech-100": ("librispeech_train_clean_100", partial(supervised, "mini_librispeech")),
    "Common Voice Pashto": ("commonvoice_ps", common_voice),
    "AMI": ("ami_train_turns", partial(supervised, "ami_ES2011a")),
}


def drawn_tokens(durations: np.ndarray, real: list[tuple[float, str]]) -> np.ndarray:
    """Each utterance is spoken at the pace of a real one of about its length."""
    seconds, texts = zip(*sorted(real), strict=True)
    encode = load_tokenizer(locate_tokenizer(TOKENIZER)).encode
    paces = np.array(list(map(len, encode(list(texts))))) / seconds
    near = min(NEAREST, len(real) // 2)
    first = (np.searchsorted(seconds, durations) - near // 2).clip(0, len(real) - near)
    chosen = first + np.random.default_rng(0).integers(0, near, len(durations))
    return np.maximum(np.round(durations * paces[chosen]), 1).astype(np.int64)


def equal_parts(places: np.ndarray, values: np.ndarray, count: int) -> list[np.ndarray]:
    """By bins that hold equal sums of the values."""
    ascending = np.sort(values[places])
    sums = np.cumsum(ascending)
    bins = np.unique(ascending[sums.searchsorted(np.arange(1, count) * sums[-1] / count)])
    numbers = bins.searchsorted(values[places])
    return [places[numbers == number] for number in np.unique(numbers)]


def nemo_epoch(durations: np.ndarray, tokens: np.ndarray, rules: Rules, epoch: int) -> Epoch:
    """With bins from the whole corpus, and a shuffle buffer that holds all of it."""
    rng, batches = np.random.default_rng(epoch), []
    for strip in equal_parts(np.arange(len(durations)), durations, 30):
        for bucket in equal_parts(strip, tokens, 2):
            size = int(
                min(BUDGET / durations[strip].max(), rules.max_tokens / tokens[bucket].max())
            )
            batches += np.split(rng.permutation(bucket), range(size, len(bucket), size))
    return Epoch(np.concatenate(batches), np.cumsum([0, *map(len, batches)]))


def figures(durations: np.ndarray, tokens: np.ndarray, epochs: list[Epoch]) -> list[float]:
    """Audio padding, token padding and repeated pairs in per cent, and batches."""
    paddings = [[measures.padding(one, epoch) for epoch in epochs] for one in (durations, tokens)]
    pairs = list(map(measures.repeated_pairs, epochs[:-1], epochs[1:]))
    return [*(100 * np.mean(one) for one in (*paddings, pairs)), len(epochs[0].edges) - 1]


def main() -> None:
    rows, ratios = [], []
    for name, (file, read_real) in CORPORA.items():
        table = pq.read_table(data_file(f"durations/{file}.parquet", "speech"))
        durations = table["duration"].to_numpy().astype(np.float64)
        durations = durations[durations <= LONGEST]
        tokens = drawn_tokens(durations, real := read_real())
        # A quarter more than a full batch has at the usual pace, so that both budgets bind.
        rules = Rules(
            BUDGET, None, RANKS, max_tokens=int(1.25 * BUDGET * tokens.sum() / durations.sum())
        )
        planners = {
            "pools": Planner(durations, rules, tokens).epoch,
            "30 by 2 buckets": partial(nemo_epoch, durations, tokens, rules),
        }
        ours, theirs = (
            figures(durations, tokens, list(map(plan, range(EPOCHS)))) for plan in planners.values()
        )
        for method, found in zip(planners, (ours, theirs), strict=True):
            rows.append((name, len(real), method, *(f"{one:.1f}" for one in found[:3]), found[3]))
        ratios.append((sum(ours[:2]) / sum(theirs[:2]), ours[2] / theirs[2]))
    header = ["Audio padding %", "Token padding %", "Repeated pairs %", "Batches"]
    print_table(["Corpus", "Real transcripts", "Method", *header], rows)
    worst = np.max(ratios, axis=0)
    print_target("padding over the buckets'", worst[0], 0.75, at_most=True)
    print_target("repeated pairs over the buckets'", worst[1], 1, at_most=True)


if __name__ == "__main__":
    main()
