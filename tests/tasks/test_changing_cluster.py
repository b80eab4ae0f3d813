"""Workers that come late, that map more than their memory limit, and that warn or fail."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import odd_work
import pytest
from places import SUPPORT
from servers import free_port, program, running, wait_for

from nearfield.core.job.settings import WorkerSettings
from nearfield.core.retrieval.job import MapJob
from nearfield.storage.errors import InputError, MovedDatabase, NearfieldError
from nearfield.storage.warning_log import collecting_warnings
from nearfield.tasks.crew import TaskCrew
from nearfield.tasks.workers import workers_for

pytestmark = [pytest.mark.xdist_group("workers"), pytest.mark.usefixtures("direct")]
QUIET = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
LIMIT = 1 << 30


@dataclass
class Cluster:
    address: str
    root: object
    stack: ExitStack

    def add_worker(self, *first_on_path):
        path = [*first_on_path, SUPPORT, *filter(None, [os.environ.get("PYTHONPATH")])]
        command = [program("dask"), "worker", self.address, "--host", "127.0.0.1", *QUIET]
        command += ["--nthreads", 2, "--memory-limit", LIMIT]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
        self.stack.enter_context(running(command, self.root / "log", env=environment))

    @contextmanager
    def crew(self):
        job = MapJob(root=self.root, devices=("cpu",))
        with workers_for(job, WorkerSettings(scheduler=self.address)):
            yield TaskCrew(self.root)

    @contextmanager
    def joined_during_the_work(self, *first_on_path):
        def join():
            wait_for(lambda: any(self.root.glob("pid-*")))
            self.add_worker(*first_on_path)

        with ThreadPoolExecutor(1) as thread:
            thread.submit(join)
            yield


@pytest.fixture
def cluster(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    path = os.pathsep.join([str(SUPPORT), *filter(None, [os.environ.get("PYTHONPATH")])])
    no_more_tries = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0", "PYTHONPATH": path}
    command = [program("dask"), "scheduler", "--host", address, *QUIET]
    with ExitStack() as stack:
        stack.enter_context(running(command, tmp_path / "log", env=os.environ | no_more_tries))
        (cluster := Cluster(address, tmp_path, stack)).add_worker()
        wait_for(lambda: "Registered to" in (tmp_path / "log").read_text())
        yield cluster


def test_a_late_worker_gets_work_and_only_allocated_memory_stops_one(cluster, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(LIMIT // 16, np.uint8))
    with cluster.crew() as crew:
        assert crew.shards() >= 16
        with cluster.joined_during_the_work():
            pids = crew.each("meet", odd_work.meet, tmp_path, over=range(3))
        assert pids[0] != pids[1] == pids[2]
        found = crew.each("map", odd_work.read_mapped, tmp_path / "ones.npy", over=[24, 24])
        assert sorted(found) == [
            (pid, 24 * LIMIT // 16 // 4096, "running") for pid in sorted(pids[:2])
        ]
        assert "Pausing" not in (tmp_path / "log").read_text()
        with pytest.raises(NearfieldError, match="killed 1 workers"):
            crew.one("allocate", odd_work.allocate, LIMIT)


def test_a_late_worker_of_another_version_is_named(cluster, tmp_path):
    (other := tmp_path / "site" / "nearfield-0.0.1.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: nearfield\nVersion: 0.0.1\n")
    (package := other.parent / "nearfield").mkdir()
    (package / "__init__.py").touch()
    with (
        pytest.raises(InputError, match=r"worker tcp://127\S+ has Nearfield 0\.0\.1\. Install"),
        cluster.crew() as crew,
        cluster.joined_during_the_work(other.parent),
    ):
        crew.each("meet", odd_work.meet, tmp_path, over=range(3))


def test_warnings_and_errors_reach_each_run(cluster, caplog):
    message = "A long message. " * 2000
    for _ in range(2):
        caplog.clear()
        with collecting_warnings(), cluster.crew() as crew:
            crew.each("warn", odd_work.warn, over=range(4))
            with pytest.raises(MovedDatabase) as raised:
                crew.one("fail", odd_work.fail, message)
        assert str(raised.value) == message
        assert [one.message for one in caplog.records if one.name.startswith("nearfield")] == [
            "Said of every part.",
            "Logged of part 0.",
            "Logged of part 1.",
            "Said before failing.",
        ]
