"""Batch plans beside Lhotse's DynamicBucketingSampler, at 600 s on 8 ranks."""

import warnings
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from lhotse import CutSet, MonoCut
from lhotse.dataset import DynamicBucketingSampler
from support.common import data_file, print_table, print_target, race

from nearfield.core.speech import measures
from nearfield.core.speech.planner import Planner, Rules
from nearfield.storage.speech.plan import Epoch

CORPORA = {
    "LibriSpeech-100": "librispeech_train_clean_100",
    "Common Voice Pashto": "commonvoice_ps",
    "AMI": "ami_train_turns",
}
BUDGET, RANKS, EPOCHS, ROUNDS = 600, 8, 3, 5


def lhotse_rank(cuts: CutSet, epoch: int, rank: int) -> list[CutSet]:
    options = {"num_buckets": 30, "shuffle": True, "world_size": RANKS, "rank": rank}
    sampler = DynamicBucketingSampler(cuts, max_duration=BUDGET, **options)
    sampler.set_epoch(epoch)
    return list(sampler)


def lhotse_epoch(cuts: CutSet, epoch: int) -> Epoch:
    steps = zip(*(lhotse_rank(cuts, epoch, rank) for rank in range(RANKS)), strict=True)
    batches = [[int(cut.id.partition("_")[0]) for cut in batch] for step in steps for batch in step]
    return Epoch(np.concatenate(batches), np.cumsum([0, *map(len, batches)]))


def our_epoch(durations: np.ndarray, epoch: int, *strategy: object) -> Epoch:
    """From nothing: the sort, the pools and the trial epochs count."""
    return Planner(durations, Rules(BUDGET, None, RANKS, 42, *strategy)).epoch(epoch)


def figures(durations: np.ndarray, epochs: list[Epoch]) -> np.ndarray:
    """Padding, repeated pairs and imbalance, in per cent."""
    padding = [measures.padding(durations, epoch) for epoch in epochs]
    imbalance = [measures.imbalance(durations, epoch, RANKS) for epoch in epochs]
    pairs = list(map(measures.repeated_pairs, epochs[:-1], epochs[1:]))
    return 100 * np.array([np.mean(padding), np.mean(pairs), np.mean(imbalance)])


def main() -> None:
    warnings.filterwarnings("ignore", ".*eagerly read CutSet")  # parsing is left out on purpose
    rows, ratios = [], []
    for name, file in CORPORA.items():
        table = pq.read_table(data_file(f"durations/{file}.parquet", "speech"))
        durations = table["duration"].to_numpy().astype(np.float64)
        cuts = CutSet([MonoCut(str(n), 0, one, 0) for n, one in enumerate(durations.tolist())])
        # Lhotse sets its buckets from the first cuts, so the manifest's order matters to it.
        mixed = CutSet([cuts[n] for n in np.random.default_rng(0).permutation(len(cuts)).tolist()])
        planners = {
            "Lhotse, manifest shuffled": partial(lhotse_epoch, mixed),
            "Lhotse, manifest by id": partial(lhotse_epoch, cuts),
            "pools": partial(our_epoch, durations),
            "semi-sorted": lambda epoch, d=durations: our_epoch(d, epoch, "semi-sorted", 0.1),
        }
        found = {
            n: figures(durations, list(map(plan, range(EPOCHS)))) for n, plan in planners.items()
        }
        # One rank's pass: each of Lhotse's ranks draws the batches of all.
        timing = {n: partial(plan, 0) for n, plan in planners.items()}
        for method, listed in zip(planners, (mixed, cuts), strict=False):
            timing[method] = partial(lhotse_rank, listed, 0, 0)
        seconds = race(timing, ROUNDS)
        for method, values in found.items():
            rows.append(
                (name, method, *(f"{v:.1f}" for v in values), f"{1000 * seconds[method]:,.0f}")
            )
        peers = list(planners)[:2]
        ours, theirs = found["pools"], np.min([found[peer] for peer in peers], axis=0)
        speed_up = min(seconds[peer] for peer in peers) / seconds["pools"]
        ratios.append((*ours[:2] / theirs[:2], ours[2], speed_up))
    print_table(
        ["Corpus", "Method", "Padding %", "Repeated pairs %", "Imbalance %", "ms an epoch"], rows
    )
    worst = np.max(ratios, axis=0)
    print_target("padding over Lhotse's", worst[0], 0.75, at_most=True)
    print_target("repeated pairs over Lhotse's", worst[1], 1, at_most=True)
    print_target("imbalance %", worst[2], 1, at_most=True)
    print_target("speed-up", np.min(ratios, axis=0)[3], 50)


if __name__ == "__main__":
    main()
