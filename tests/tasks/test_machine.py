import subprocess
import sys

import psutil
import pytest

from nearfield.core.job.settings import WorkerSettings
from nearfield.core.retrieval.job import MapJob
from nearfield.tasks import machine


def test_the_limit_is_the_machines_or_a_lower_one_and_needs_no_import_of_dask():
    assert 0 < machine.memory_limit() <= psutil.virtual_memory().total
    code = """
import resource, sys
from nearfield.tasks.machine import memory_limit
resource.setrlimit(resource.RLIMIT_RSS, (1 << 28, 1 << 28))
assert memory_limit() == 1 << 28 and "distributed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("devices", "asked", "share"),
    [
        (("cpu",), {}, 600),
        (("cpu",), {"workers": 3}, 200),
        (("cuda:0", "cuda:1"), {}, 300),
        (("cpu",), {"scheduler": "tcp://127.0.0.1:8786"}, None),
    ],
)
def test_local_workers_share_it(devices, asked, share, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "memory_limit", lambda: 600)
    job = machine.on_this_machine(MapJob(root=tmp_path, devices=devices), WorkerSettings(**asked))
    assert job.available_memory == share


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    for name, limit in {"max": 1 << 27, "high": "max", "low": 0}.items():
        (tmp_path / f"memory.{name}").write_text(f"{limit}\n")
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    assert machine.memory_limit() == 1 << 27
