"""Each worker has a card to itself."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from nearfield.core.job.settings import WorkerSettings
from nearfield.storage import InputError
from nearfield.tasks import dask_workers as dask_workers
from nearfield.tasks import workers


def run_script(*arguments):
    command = [sys.executable, Path(__file__).with_name("gpu_script.py"), *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize("kind", ["dask", "own"])
def test_a_script_that_starts_cuda_on_import_finds_the_workers_card(kind, tmp_path):
    run = run_script(tmp_path, kind)
    assert (run.returncode, run.stdout.split()) == (0, ["card-4", "card-6"]), run.stderr


@pytest.mark.parametrize("kind", ["dask", "own"])
def test_a_script_that_puts_all_workers_on_one_card_is_refused(kind, tmp_path):
    run = run_script(tmp_path, kind, "1,2,3")
    assert run.returncode and "share the GPU card-1" in run.stderr, run.stderr


class Cluster(SimpleNamespace):
    """Answers for workers whose `cards` are given."""

    def nthreads(self):
        return dict.fromkeys(self.cards, 1)

    def run(self, ask, workers, on_error):
        return {name: self.cards[name] for name in workers}

    def __enter__(self):
        return self

    def __exit__(self, *error): ...
    def run_on_scheduler(self, ask): ...
    def subscribe_topic(self, topic, handle): ...
    def wait_for_workers(self, count, seconds): ...


@pytest.mark.parametrize(
    ("later", "refusal"),
    [
        ({"a": "one", "b": "two"}, None),
        ({"b": "one"}, None),
        ({"a": OSError("killed"), "b": "one"}, None),
        ({"a": "one", "b": "one"}, "a and b share the GPU one"),
        ({"a": "one", "b": None}, "b has no GPU. Pass"),
        ({"a": "one", "b": RuntimeError("old driver")}, "b has no GPU: old driver"),
    ],
)
def test_a_worker_that_joins_a_cluster_later(later, refusal, direct, tmp_path, monkeypatch):
    cluster = Cluster(cards={"a": "one"})
    monkeypatch.setattr(dask_workers, "existing_cluster", lambda address: cluster)
    monkeypatch.setattr(dask_workers, "check_workers", lambda client, paths, new: new)
    monkeypatch.setattr(workers, "_LOOK_SECONDS", 0)
    job = SimpleNamespace(root=tmp_path, devices=("cuda:0",), paths_read=[])
    with workers.workers_for(job, WorkerSettings(scheduler="tcp://127.0.0.1:1")):
        cluster.cards = later
        if refusal:
            with pytest.raises(InputError, match=refusal):
                workers.enough_shards(1)
        else:
            assert workers._pool.get()._present() >= {"b"}
