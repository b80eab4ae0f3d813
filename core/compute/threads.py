"""How many cores this process may use."""

import os
import sys


def thread_count() -> int:
    """PyTorch's count. It is too slow to import for that, and starts from the same variable."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    cores, asked = len(os.sched_getaffinity(0)), os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked) or cores, cores) if asked.isdecimal() else cores
