"""Fetching a training sample with its neighbours, beside the same look-ups in NeMo's reader."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from support.common import nearfield, print_table, print_target, race, workspace

from nearfield.core.retrieval import RetrievalDataset

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "support"))
import nemo_oracle

LENGTH, SAMPLES, ROUNDS = 2048, 1000, 7


class NemoSamples:
    """RETRODataset's look-ups. It is spared that class's walk over document edges."""

    def __init__(self, paths: list[str], k: int, pad: int) -> None:
        nemo = nemo_oracle.load()
        self._train, self._database = map(nemo.MMapRetrievalIndexedDataset, paths[:2])
        self._map, self._k, self._pad = nemo.KNNIndex(paths[2]), k, pad
        self._padding = np.full(2 * self._train.chunk_size, pad, np.uint16)

    def __getitem__(self, number: int) -> dict[str, torch.Tensor]:
        count = LENGTH // self._train.chunk_size
        chunks = range(number * count, (number + 1) * count)
        found = nemo_oracle.retrieved(self._database, self._map, chunks, self._k, self._padding)
        retrieved = torch.from_numpy(np.stack(found).reshape(count, self._k, -1).astype(np.int64))
        text = torch.from_numpy(self._train.get(0, number * LENGTH, LENGTH + 1).astype(np.int64))
        return {
            "tokens": text[:-1],
            "labels": text[1:],
            "loss_mask": text[:-1] != self._pad,
            "retrieved_ids": retrieved,
            "retrieved_emb_mask": retrieved != self._pad,
        }


def fetch(dataset: RetrievalDataset | NemoSamples, numbers: list[int]) -> None:
    for number in numbers:
        dataset[number]


def main(result: str) -> None:
    torch.set_num_threads(1)  # as in a loader's worker
    rows, ratios = [], []
    with workspace() as folder:
        nearfield("export", result, "--format", "nemo", "--to", folder)
        paths = [str(folder / name) for name in ("train", "db", "knn.idx")]
        for k in (2, 16):
            native = RetrievalDataset(result, LENGTH, k)
            ours = RetrievalDataset.from_nemo(*paths, LENGTH, k)
            theirs = NemoSamples(paths, k, native.pad_id)
            numbers = np.random.default_rng(0).integers(len(native) - 1, size=SAMPLES).tolist()
            for name in ("tokens", "retrieved_ids", "retrieved_emb_mask"):
                assert all(torch.equal(ours[n][name], theirs[n][name]) for n in numbers)
            datasets = {"theirs": theirs, "ours": ours, "native": native}
            seconds = race(
                {name: partial(fetch, d, numbers) for name, d in datasets.items()}, ROUNDS
            )
            ratios.append(seconds["theirs"] / max(seconds["ours"], seconds["native"]))
            rows.append(
                (
                    k,
                    *(f"{1e6 * time / SAMPLES:.0f}" for time in seconds.values()),
                    f"{ratios[-1]:.1f}×",
                )
            )
    print_table(["Neighbours", "NeMo, µs", "NeMo's files, µs", "Native, µs", "At least"], rows)
    print_target("speed-up", min(ratios), 3)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "demo/map")
