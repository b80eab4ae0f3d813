"""The posing GPU must refuse what CUDA does, or the tests that run on it prove nothing."""

import numpy as np
import posing
import pytest
import torch
from backends import every_gpu

from nearfield.core.compute.devices import download, upload, worker_threads


@every_gpu
@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: there[1:].numpy(),
        lambda there: np.asarray(there * 2),
        lambda there: torch.cat([there, torch.ones(3)]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.__setitem__(torch.arange(3), torch.ones(3)),
    ],
)
def test_mixed_devices_are_refused_in_any_thread(device, mistake):
    there = upload(np.ones(3, np.float32), torch.device(device))
    with worker_threads() as pool, pytest.raises((RuntimeError, TypeError), match=r"device|CUDA"):
        pool.submit(mistake, there).result()
    assert download(there + 1)().tolist() == [2, 2, 2]


@pytest.mark.posing
def test_the_posing_gpu_has_streams_and_a_limit(card):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        there = torch.ones(1000, device=posing.DEVICE)
    with pytest.raises(RuntimeError, match="races"):
        there.sum()
    stream.synchronize()
    card.free = 6000
    with pytest.raises(torch.OutOfMemoryError):
        there.clone()
    del there
    assert torch.ones(1000, device=posing.DEVICE).sum() == 1000
