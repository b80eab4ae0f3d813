"""The work outlives the server, and needs none."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import oracle
import psutil
import pytest
import tiny
from servers import free_port, wait_for

from nearfield import flows
from nearfield.flows.server import lease_keeper, local_server
from nearfield.storage import open_result

pytestmark = pytest.mark.xdist_group("outliving")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEARFIELD_HOME", str(tmp_path_factory.mktemp("home")))
        yield
        local_server.stop_server()


def started(*arguments, **options):
    command = [tiny.NEARFIELD, *map(str, arguments), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def test_a_run_finishes_without_its_server_and_sends_its_port_nothing(home, tiny_flags, tmp_path):
    from prefect import get_client

    corpus, out = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(600)), tmp_path / "map"
    server = local_server.start_server(port=free_port())
    run = started("knn", corpus, "--out", out, *tiny_flags, "--shards", 25)
    wait_for(lambda: list(out.glob("vectors/*")))
    os.kill(server.pid, 9)

    def taken():
        with suppress(OSError):
            return socket.create_server((server.host, server.port))

    with wait_for(taken) as stranger:
        printed, errors = run.communicate(timeout=300)
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    assert (run.returncode, errors.count("no longer answers")) == (0, 1), errors
    assert "Traceback" not in errors and "error" not in errors.lower(), errors
    assert json.loads(printed)["recall"] == 1
    oracle.assert_exact_result(open_result(out))
    name = errors.split("flow-run/")[1].split()[0]
    with flows.prefect_server(), get_client(sync_client=True) as client:
        assert wait_for(lambda: client.read_flow_run(name).state.is_completed(), 60)


@contextmanager
def hanging(server):
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


@pytest.mark.parametrize("is_configured", [False, True])
@pytest.mark.parametrize("has_begun", [False, True])
def test_a_server_that_hangs_does_not_stall_the_run(home, tmp_path, has_begun, is_configured):
    from prefect import get_client

    server, environment = local_server.start_server(), dict(os.environ)
    if is_configured:
        environment["NEARFIELD_HOME"] = str(tmp_path / "home")
        environment["PREFECT_API_URL"] = f"{server.url}/api"
        environment["PREFECT_API_AUTH_STRING"] = local_server.password()
    (table := tmp_path / "t.csv").write_text("id,duration\na,1\n")
    flags = "--out", tmp_path / "plan", "--batch-size", 1, "--epochs", 100
    command = partial(started, "batches", table, *flags, env=environment)
    if run := has_begun and command():
        name = run.stderr.readline().split("flow-run/")[1].strip()
    with hanging(server):
        run = run or command()
        try:
            printed, errors = run.communicate(timeout=55)  # Prefect's own waits are of minutes
        finally:
            run.kill()
    assert (run.returncode, errors.count("no longer answers")) == (0, 1), errors
    assert "Traceback" not in errors and "error" not in errors.lower(), errors
    assert json.loads(printed)["utterances"] == 1
    if has_begun and not is_configured:
        with flows.prefect_server(), get_client(sync_client=True) as client:
            assert wait_for(lambda: client.read_flow_run(name).state.is_completed(), 60)


def test_a_job_within_a_job_that_starts_after_the_servers_end(
    home, model, tokenizer, corpus, tmp_path, monkeypatch
):
    from nearfield.core.retrieval import KnnSettings
    from nearfield.flows import refreshing

    def kill_server(out):
        os.kill(pid := local_server.running_server().pid, 9)
        wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")

    monkeypatch.setattr(refreshing, "require_local", kill_server)
    settings = KnnSettings(model=str(model), tokenizer=str(tokenizer), chunk_size=16, devices="cpu")
    with flows.prefect_server():
        assert flows.refresh([str(corpus)], tmp_path / "all", settings).map.recall == 1


def test_a_lease_is_renewed_while_a_call_holds_the_interpreter(home, monkeypatch):
    from prefect import get_client, settings
    from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate

    monkeypatch.setattr(lease_keeper, "_RENEW_SECONDS", 0.2)
    with flows.prefect_server(), get_client(sync_client=True) as client:
        given = settings.get_current_settings().to_environment_variables(exclude_unset=True)
        for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING"):  # as a served run has them
            monkeypatch.setenv(name, given[name])
        client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name="job", limit=1))
        taken = client.increment_concurrency_slots_with_lease(["job"], 1, "concurrency", 60)
        lease = taken.json()["lease_id"]
        [file] = local_server.server_folder().rglob(f"{lease}.json")
        with lease_keeper.kept_lease(lease):
            for _ in range(20):
                before = file.stat().st_mtime_ns
                ctypes.PyDLL(None).sleep(3)  # which never lets go of the interpreter
                if is_renewed := file.stat().st_mtime_ns > before:
                    break
    assert is_renewed
    assert not any("lease_keeper" in str(one.cmdline()) for one in living(psutil.Process()))


def living(parent):
    return [one for one in parent.children(recursive=True) if one.status() != "zombie"]


@pytest.mark.parametrize("workers", [1, 2])
def test_no_server_opens_no_port_and_gives_the_same(knn, corpus, tiny_flags, tmp_path, workers):
    usual = knn(corpus, tmp_path / "usual").json
    environment = os.environ | {"NEARFIELD_HOME": str(tmp_path / "home")}
    flags = *tiny_flags, "--workers", workers, "--no-server"
    run, ports = started("knn", corpus, "--out", tmp_path / "map", *flags, env=environment), []
    while run.poll() is None:
        with suppress(psutil.Error):
            family = [own := psutil.Process(run.pid), *living(own)]
            ports += [one for member in family for one in member.net_connections("inet")]
        time.sleep(0.1)
    printed, errors = run.communicate()
    assert run.returncode == 0 and ("2 CPU workers" in errors) == (workers == 2), errors
    assert "leaked" not in errors
    assert not ports and not (tmp_path / "home").exists()
    own = {"seconds", "out", "report", "snapshot"}
    assert {n for n, value in json.loads(printed).items() if value != usual[n]} <= own
    oracle.assert_same_map(open_result(tmp_path / "map"), open_result(tmp_path / "usual"))
    assert sorted(os.listdir(tmp_path / "map")) == sorted(os.listdir(tmp_path / "usual"))


def test_every_jobs_command_takes_no_server(cli):
    from nearfield.core.job.kinds import JOBS

    for command in ["checkpoint", *(name for name, job in JOBS.items() if job.help)]:
        words = ["checkpoint", "import"] if command == "checkpoint" else [command]
        assert "--no-server" in cli(*words, "--help").out


def test_a_worker_without_ports_that_is_killed_is_replaced(tmp_path):
    np.save(tmp_path / "v.npy", np.random.default_rng(0).normal(size=(20_000, 64)).astype("f4"))
    flags = "--workers", 2, "--shards", 30, "--devices", "cpu", "--no-server"
    run = started("neighbors", tmp_path / "v.npy", "--out", tmp_path / "map", *flags)
    wait_for(lambda: list(tmp_path.glob("map/shards/*")))
    workers = [one for one in living(psutil.Process(run.pid)) if "spawn_main" in str(one.cmdline())]
    workers[0].kill()
    printed, errors = run.communicate(timeout=200)
    assert json.loads(printed)["recall"] == 1 and "Traceback" not in errors
    assert not workers[1].is_running()


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:{}", "socks://127.0.0.1:{}"])
def test_loopback_never_goes_through_a_proxy(tmp_path, proxy):
    table = tmp_path / "t.csv"
    table.write_text("id,duration\na,1\n")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
        proxies = {"ALL_PROXY": proxy.format(port), "HTTP_PROXY": f"http://127.0.0.1:{port}"}
        others = {n: value for n, value in os.environ.items() if "proxy" not in n.lower()}
        flags = "--out", tmp_path / "plan", "--batch-size", 1
        run = started("batches", table, *flags, env=others | proxies)
        errors = run.communicate(timeout=200)[1]
        assert run.returncode == 0 and "Warning" not in errors, errors
        unused.setblocking(False)
        with pytest.raises(BlockingIOError):
            unused.accept()


def test_a_read_only_install_with_no_home(tmp_path):
    """Files stand where the folders for caches would go, which stops root too."""
    import shutil

    from places import ROOT

    for layer in ("cli", "flows", "tasks", "core", "storage"):
        copy = tmp_path / "site" / "nearfield" / layer
        shutil.copytree(ROOT / layer, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for folder in [copy, *filter(os.path.isdir, copy.rglob("*"))]:
            (folder / "__pycache__").touch()
    (tmp_path / "site" / "nearfield" / "__init__.py").touch()
    (tmp_path / "t.csv").write_text("id,duration\na,1\nb,2\n")
    (tmp_path / "tmp").mkdir()
    places = {
        "HOME": tmp_path / "t.csv",
        "TMPDIR": tmp_path / "tmp",
        "PYTHONPATH": tmp_path / "site",
    }
    code = "import sys, nearfield.cli.main as m; assert 'site' in m.__file__; sys.exit(m.main())"
    command = [
        sys.executable,
        "-c",
        code,
        "batches",
        "t.csv",
        "--out",
        "plan",
        "--max-duration",
        "9",
    ]
    environment = {name: str(path) for name, path in places.items()}
    done = subprocess.run(
        [*command, "--no-server"], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0 and b"Warning" not in done.stderr, done.stderr.decode()
    assert list(tmp_path.glob("tmp/nearfield-*/numba/**/*.nbi"))
