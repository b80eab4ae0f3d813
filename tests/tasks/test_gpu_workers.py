"""Each worker has a card to itself."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import posing
import pytest

from nearfield.core.compute.own_device import own_device, working_on
from nearfield.core.embed.loaded import load_encoder
from nearfield.core.job.settings import WorkerSettings
from nearfield.core.retrieval import KnnSettings
from nearfield.core.retrieval.job import prepare_corpus_job
from nearfield.core.retrieval.maps.plan import Search
from nearfield.core.search.backend import open_backend
from nearfield.storage import InputError
from nearfield.tasks import dask_workers, workers


def run_script(*arguments):
    command = [sys.executable, Path(__file__).with_name("gpu_script.py"), *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


def test_a_script_that_starts_cuda_on_import_finds_the_workers_card(tmp_path):
    run = run_script(tmp_path)
    assert (run.returncode, run.stdout.split()) == (0, ["card-4", "card-6"]), run.stderr


def test_a_script_that_puts_all_workers_on_one_card_is_refused(tmp_path):
    run = run_script(tmp_path, "1,2,3")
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
    monkeypatch.setattr(dask_workers, "LOOK_SECONDS", 0)
    job = SimpleNamespace(root=tmp_path, devices=("cuda:0",), paths_read=[])
    with workers.workers_for(job, WorkerSettings(scheduler="tcp://127.0.0.1:1")):
        cluster.cards = later
        if refusal:
            with pytest.raises(InputError, match=refusal):
                workers.current_workers().shards()
        else:
            assert workers.current_workers().present() >= {"b"}


@pytest.mark.posing
def test_a_worker_uses_its_own_gpu_whichever_the_job_names(model, tokenizer, tmp_path):
    """The posing GPU refuses work on any other."""
    settings = KnnSettings(model=str(model), tokenizer=str(tokenizer), devices="cpu")
    job = replace(prepare_corpus_job(tmp_path, settings), devices=("cuda:0",))
    embedding = replace(job.embedding, device="cuda:0")
    with working_on(posing.NAME):
        assert load_encoder.__wrapped__(embedding).model.device == posing.DEVICE
        assert Search(job, settings, None, "", "").device == posing.DEVICE
        assert open_backend(job.devices[0], 16, 1 << 24)._loader.device == posing.DEVICE
        assert own_device("cpu") == "cpu"
    assert own_device("cuda:0") == "cuda:0"
