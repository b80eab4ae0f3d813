"""Programs that serve on loopback for the length of a test."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest


def program(name, *folders):
    """Looks in `.venv/programs` too, where `.ci/run` puts what it takes from conda-forge."""
    own = Path(sys.prefix)
    places = [own / "bin", own / "programs" / "bin", *folders, os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, places))) or pytest.skip(
        f"{name} is not installed"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return outcome


@contextmanager
def running(command, log, healthy=None, **options):
    """`healthy` is an address that answers 200 once the program is ready."""

    def ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(healthy, trust_env=False).is_success

    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        if healthy:
            wait_for(ready)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def summary_attached_to(outcome):
    """The Markdown that the Prefect UI shows for the run whose link a command printed."""
    from prefect import get_client
    from prefect.client.schemas.filters import ArtifactFilter

    from nearfield.flows import prefect_server

    run = re.search(r"/flow-run/([0-9a-f-]{36})", outcome.err)[1]
    own = ArtifactFilter(flow_run_id={"any_": [run]}, key={"any_": ["summary"]})
    with prefect_server(), get_client(sync_client=True) as client:
        [artifact] = client.read_artifacts(artifact_filter=own)
    return artifact.data
