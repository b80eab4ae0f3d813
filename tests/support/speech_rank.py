"""One rank of a training run that stops or resumes: PLAN FOLDER RANK RANKS STEPS"""

import json
import os
import sys
from itertools import islice
from pathlib import Path

import torch
from lhotse.dataset import AudioSamples, K2SpeechRecognitionDataset
from torch import distributed
from torchdata.stateful_dataloader import StatefulDataLoader

from nearfield.core.speech import IterableBatches, PlanSampler


def main(plan, folder, rank, ranks, steps):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    meeting = f"file://{folder}/meeting-{ranks}-{steps}"
    distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    dataset = K2SpeechRecognitionDataset(return_cuts=True, input_strategy=AudioSamples())
    batches = IterableBatches(dataset, PlanSampler(plan, cuts=True))
    loader, state = StatefulDataLoader(batches, batch_size=None, num_workers=2), folder / "state"
    if state.exists():
        loader.load_state_dict(torch.load(state, weights_only=False))
    seen = []
    for batch in islice(loader, steps):
        distributed.all_reduce(batch["inputs"].abs().sum())  # hangs if a rank has fewer steps
        cuts = batch["supervisions"]["cut"]
        assert batch["inputs"].shape == (len(cuts), cuts[0].num_samples)
        info = cuts[0].dataloading_info
        assert (info["rank"], info["world_size"]) == (rank, ranks)
        seen.append([cut.id for cut in cuts])
    distributed.barrier()
    if rank == 0:
        torch.save(loader.state_dict(), state)
    print(json.dumps(seen))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
