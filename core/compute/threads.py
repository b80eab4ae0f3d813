"""How many cores this process may use."""

import os
import sys


def thread_count() -> int:
    """A worker's share of the cores is set in PyTorch, which is too slow to import for that."""
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else len(os.sched_getaffinity(0))
