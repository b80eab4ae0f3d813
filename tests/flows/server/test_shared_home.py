"""A home folder that several machines share."""

import json
import socket
import subprocess
import sys
from collections import namedtuple

import psutil
import pytest

from nearfield.flows.server import local_server, server_folders
from nearfield.storage import home


@pytest.fixture
def held(tmp_path, monkeypatch):
    """As another machine's server leaves it, with the id of a process of this machine."""
    monkeypatch.setenv("NEARFIELD_HOME", str(tmp_path))
    (folder := tmp_path / "server").mkdir()
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as other, local_server.life_lock(folder):
        (folder / "server.json").write_text(json.dumps({"pid": other.pid, "port": 1}))
        yield folder
        assert other.poll() is None
        other.kill()


@pytest.mark.parametrize("is_labelled", [True, False])
def test_another_machines_server_is_not_this_ones(cli, held, is_labelled):
    if is_labelled:
        (held / "host").write_text("another")
    assert cli("server", "stop", "--json").json == {"running": False, "stopped": False}
    assert local_server.server_folder().name == f"server-{socket.gethostname()}"


def test_a_process_is_identified_before_it_is_signalled(cli, held):
    (held / "host").write_text(socket.gethostname())
    outcome = cli("server", "stop")
    assert outcome.code == 1 and "nothing was stopped" in outcome.err


def test_the_database_leaves_network_storage_with_its_history(tmp_path, monkeypatch):
    (shared := tmp_path / "nfs" / "server").mkdir(parents=True)
    (shared / "prefect.db").write_text("history")
    assert server_folders.database_path(shared) == shared / "prefect.db"
    mounts = [
        *psutil.disk_partitions(all=True),
        namedtuple("Mount", "mountpoint fstype")(shared.parent, "nfs4"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(server_folders, "local_folder", lambda: tmp_path)
    moved = server_folders.database_path(shared)
    assert shared.parent not in moved.parents and moved.read_text() == "history"


def test_a_temporary_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    own = home.local_folder.__wrapped__()
    assert home.local_folder.__wrapped__() == own
    own.chmod(0o777)
    assert home.local_folder.__wrapped__() != own
