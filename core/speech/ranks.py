"""Which rank this process is."""

import os

from torch import distributed


def running_rank() -> tuple[int, int] | None:
    """The rank and the world size, if torch.distributed or a launcher has set them."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return None
