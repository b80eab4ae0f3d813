"""A user's script that starts CUDA as it is imported, and then runs a job on two GPUs.

Arguments: a folder, and perhaps the GPUs that the script itself makes visible.
PyTorch is a stand-in that reads the variable once, as CUDA does.
"""

import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

if sys.argv[2:]:
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[2]
FIRST = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0]
torch = sys.modules["torch"] = ModuleType("torch")
torch.get_num_threads, torch.set_num_threads = lambda: 2, lambda count: None
torch.cuda = SimpleNamespace(
    is_available=lambda: True,
    get_device_properties=lambda number: SimpleNamespace(name="H100", uuid=f"card-{FIRST}"),
)


def card():
    from nearfield.core.compute.own_device import own_device

    assert own_device("cuda:2") == "cuda:0"
    return sys.modules["torch"].cuda.get_device_properties(0).uuid


def main():
    from nearfield.core.job.settings import WorkerSettings
    from nearfield.tasks import workers
    from nearfield.tasks.crew import TaskCrew
    from nearfield.tasks.watching import no_server

    job = SimpleNamespace(root=Path(sys.argv[1]), devices=("cuda:0", "cuda:2"), paths_read=[])
    visible = os.environ["CUDA_VISIBLE_DEVICES"]
    with no_server(), workers.workers_for(job, WorkerSettings()):
        crew = TaskCrew(job.root)
        with crew.workers._free_worker():
            second = crew.one("card", card)
        print(*sorted([crew.one("card", card), second]))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible


if __name__ == "__main__":
    main()
