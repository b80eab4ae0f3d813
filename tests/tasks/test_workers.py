"""Shards on real workers, local or Dask's, give what one process gives."""

import os
import subprocess

import numpy as np
import oracle
import pytest
import tiny
import tiny_mmlu
from places import SUPPORT
from servers import free_port, program, running

from nearfield.core.embed import shards
from nearfield.core.job.local_workers import worker_environments
from nearfield.storage import InputError, open_result
from nearfield.tasks import dask_workers as dask_workers

pytestmark = pytest.mark.xdist_group("workers")
VECTORS, GROUPS = tiny.topical_vectors(3000)


def assert_same_map(first, second):
    first, second = open_result(first), open_result(second)
    np.testing.assert_array_equal(first.neighbors, second.neighbors)
    np.testing.assert_array_equal(first.scores, second.scores)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("dask"), f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    workers = [address, "--host", "127.0.0.1", "--nworkers", 2, "--nthreads", 1, *quiet]
    workers += ["--preload", SUPPORT / "deadly.py"]
    one_more_try = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with (
        running(
            [program("dask"), "scheduler", "--host", address, *quiet],
            folder / "log",
            env=one_more_try,
        ),
        running([program("dask"), "worker", *workers], folder / "log"),
        dask_workers.existing_cluster(address) as client,
    ):
        client.wait_for_workers(2, 120)
        yield address


def test_a_cluster_gives_the_same_map_though_a_worker_is_killed(scheduler, neighbors, tmp_path):
    assert neighbors(VECTORS, GROUPS, out="alone").code == 0
    assert neighbors(VECTORS, GROUPS, "--scheduler", scheduler, out="shared").code == 0
    assert len(set((tmp_path / "writers").read_text().split())) == 2
    (tmp_path / "doom").write_text("once")
    assert neighbors(VECTORS, GROUPS, "--scheduler", scheduler, out="killed").code == 0
    assert not (tmp_path / "doom").exists()
    for out in ("shared", "killed"):
        assert_same_map(tmp_path / "alone", tmp_path / out)


def test_two_workers_share_every_stage(scheduler, knn, direct, monkeypatch, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for seed in range(2):
        tiny.write_corpus(corpus / f"{seed}.jsonl", tiny.documents(200, seed))
    flags = "--search", "clustered", "--recall", 0.8
    for changed in (False, True):
        tiny.write_corpus(corpus / "more.jsonl", tiny.documents(1, 5 + changed))
        summary = knn(corpus, tmp_path / "shared", *flags, "--scheduler", scheduler).json
        assert (summary["reused_rows"] > 0) == changed
        assert oracle.true_recall(tmp_path / "shared", None) >= 0.8
    workers = {}
    for step, worker in map(str.split, (tmp_path / "steps").read_text().splitlines()):
        workers.setdefault(step, set()).add(worker)
    shared = "read_parts embed_shard _true_neighbours route_rows search_region _fill _check_part"
    assert {
        len(workers[step]) for step in [*shared.split(), "_keep_rows", "_search_both_ways"]
    } == {2}
    assert {"join_parts", "_link", "_train", "_tune", "plan_repair", "_commit"} <= workers.keys()


def test_mmlu_and_contamination_on_a_cluster(
    scheduler, mmlu, cli, direct, built, questions, tmp_path
):
    assert mmlu("--scheduler", scheduler).json["accuracy"] == mmlu(out="alone").json["accuracy"]
    found, alone = (tiny_mmlu.predictions(tmp_path / name) for name in ("run", "alone"))
    # A worker has fewer threads, so its sums may be taken in another order.
    np.testing.assert_allclose(found.pop("logprobs"), alone.pop("logprobs"), atol=1e-5, rtol=0)
    assert found == alone
    flags = "--data", questions, "--out", tmp_path / "leaks", "--scheduler", scheduler, "--json"
    assert cli("contamination", built, *flags).json["leaked"] == []


def test_workers_are_checked_first(scheduler, monkeypatch, tmp_path):
    import importlib.metadata

    with dask_workers.existing_cluster(scheduler) as client:
        workers = client.nthreads()
        with pytest.raises(InputError, match=r"cannot see .*elsewhere"):
            dask_workers.check_workers(client, [tmp_path, tmp_path / "elsewhere"], workers)
        monkeypatch.setattr(dask_workers, "_own_version", lambda: "0.0.1")
        with pytest.raises(InputError, match=importlib.metadata.version("nearfield")):
            dask_workers.check_workers(client, [], workers)


def test_a_shard_that_always_kills_fails_the_run(scheduler, neighbors, direct, tmp_path):
    (tmp_path / "doom").write_text("always")
    failed = neighbors(VECTORS, GROUPS, "--scheduler", scheduler)
    assert (failed.code, "killed 2 workers" in failed.err) == (1, True)


def test_a_scheduler_that_is_not_there(neighbors, direct, monkeypatch):
    monkeypatch.setattr(dask_workers, "_CONNECT_SECONDS", 1)
    address = f"tcp://127.0.0.1:{free_port()}"
    neighbors(VECTORS, GROUPS, "--scheduler", address).refused("Cannot reach", address)


def test_local_workers_embed_and_search(knn, corpus, direct, monkeypatch, tmp_path):
    monkeypatch.setattr(shards, "_MAX_PIECE_TEXTS", 16)
    before = dict(os.environ)
    shared = knn(corpus, tmp_path / "shared", "--workers", 2)
    assert "2 CPU workers" in shared.err
    assert os.environ.get("OMP_NUM_THREADS") == before.get("OMP_NUM_THREADS")
    assert shared.json["embedded"] == knn(corpus, tmp_path / "alone").json["embedded"]
    assert_same_map(tmp_path / "alone", tmp_path / "shared")


@pytest.mark.parametrize(
    ("visible", "expected"), [("", ["0", "2"]), ("5, 3,GPU-ab", ["5", "GPU-ab"])]
)
def test_each_worker_gets_one_of_the_visible_gpus_and_its_share_of_cores(
    visible, expected, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = worker_environments(["cuda:0", "cuda:2"], 9)
    assert [one["CUDA_VISIBLE_DEVICES"] for one in found] == expected
    assert [one["OMP_NUM_THREADS"] for one in found] == ["4", "4"]


def test_cleaning_on_local_workers_imports_neither_prefect_dask_nor_torch(corpus, tmp_path):
    command = [tiny.NEARFIELD, "dedup", corpus, "--out", tmp_path / "out", "--workers", "2"]
    listing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "NEARFIELD_NO_SERVER": "1"}
    errors = subprocess.run(command, env=listing, capture_output=True, text=True, check=True).stderr
    imported = [line.rpartition("|")[2].strip() for line in errors.splitlines()]
    assert imported.count("nearfield.core.job.local_workers") == 3
    assert not {"prefect", "dask", "distributed", "torch", "httpx"} & set(imported)
