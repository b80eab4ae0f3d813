import json
import os
import socket
import subprocess
import time

import httpx
import tiny

from nearfield.flows.server import local_server


def test_the_server_asks_for_its_password(cli, private_home):
    url = cli("server", "start", "--json").json["url"]
    user, password = cli("server", "password").out.strip().split(":")
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=url, trust_env=False) as client:
        assert client.post("/api/flow_runs/count").status_code == 401
        assert client.post("/api/flow_runs/count", auth=(user, password)).status_code == 200
        assert "<html" in client.get("/v2/").text
    assert (private_home / "server" / "password").stat().st_mode & 0o077 == 0


def test_two_starts_share_a_server_that_avoids_a_taken_port_and_ends_when_idle(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("NEARFIELD_HOME", str(tmp_path))
    monkeypatch.setenv("NEARFIELD_SERVER_IDLE_SECONDS", "3")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        # A stale record, whose process id now belongs to someone else.
        port = taken.getsockname()[1]
        local_server.state_path().write_text(json.dumps({"pid": os.getpid(), "port": port}))
        assert cli("server", "stop", "--json").json["stopped"] is False
        command = [tiny.NEARFIELD, "server", "start", "--json"]
        starts = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        one, other = (json.loads(start.communicate(timeout=200)[0]) for start in starts)
    assert one == other
    assert not one["url"].endswith(f":{port}")
    deadline = time.monotonic() + 60
    while cli("server", "status", "--json").json["running"]:
        assert time.monotonic() < deadline
        time.sleep(0.3)


def test_a_configured_server_is_used_instead(knn, corpus, tmp_path, monkeypatch):
    from prefect import settings

    theirs = local_server.start_server()
    configured = {
        settings.PREFECT_API_URL: f"{theirs.url}/api",
        settings.PREFECT_API_AUTH_STRING: local_server.password(),
    }
    monkeypatch.setenv("NEARFIELD_HOME", str(tmp_path / "home"))
    with settings.temporary_settings(configured):
        outcome = knn(corpus, tmp_path / "map")
    assert outcome.code == 0
    assert theirs.url in outcome.err
    assert local_server.last_server() is None


def test_a_configured_server_that_is_down_is_named(knn, corpus, tmp_path):
    from prefect import settings

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        with settings.temporary_settings({settings.PREFECT_API_URL: url}):
            knn(corpus, tmp_path / "map").refused(url, "PREFECT_API_URL")
