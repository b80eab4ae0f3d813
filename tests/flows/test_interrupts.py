"""Ctrl-C at seeded moments, sent to the whole process group as a terminal sends it."""

import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
import tiny
from servers import wait_for

from nearfield import flows
from nearfield.core.job import interrupts
from nearfield.tasks.step import as_task

MOMENTS = int(os.environ.get("NEARFIELD_FAULT_POINTS", 3))
COMMAND = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
from nearfield.cli.main import main
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_at_any_call_inside_prefects_start_and_end_of_a_task():
    from prefect import flow

    task = partial(as_task, "nothing", "nothing", lambda: None)

    def interrupted_at(moment):
        calls = 0

        def count(frame, event, argument):
            nonlocal calls
            if "prefect" in frame.f_code.co_filename and (calls := calls + 1) == moment:
                signal.raise_signal(signal.SIGINT)

        sys.settrace(count)
        try:
            task()
        except KeyboardInterrupt:
            return None
        finally:
            sys.settrace(None)
        return calls

    @flow
    def try_them():
        calls = min(interrupted_at(0) for _ in range(3))
        moments = [*range(1, 60), *random.Random(0).sample(range(60, calls * 9 // 10), 140)]
        return [moment for moment in moments if interrupted_at(moment) is not None]

    with flows.prefect_server():
        assert try_them() == []


@pytest.mark.parametrize("fate", [None, ImportError])
def test_one_that_a_library_swallows_or_renames_still_stops_the_run(fate):
    with pytest.raises(KeyboardInterrupt), flows.no_server(), interrupts.handled():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if fate:
                raise fate from None
        as_task("next", "next", lambda: pytest.fail("it went on"))


@pytest.mark.parametrize("flags", ["", "--workers 2", "--workers 2 --no-server"])
def test_the_command(neighbors, tmp_path, flags):
    vectors = np.random.default_rng(0).normal(size=(40_000, 64)).astype("f4")
    assert neighbors(*tiny.topical_vectors(50), out="warm").code == 0
    np.save(tmp_path / "many.npy", vectors)
    rng = random.Random(flags)
    for turn in range(MOMENTS):
        out = tmp_path / f"map{turn}"
        command = [sys.executable, "-c", COMMAND, "neighbors", tmp_path / "many.npy", "--out", out]
        command += ["--shards", "200", "--search", "exact", "--devices", "cpu", *flags.split()]
        run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
        # While it or its workers start, or while it searches.
        wait_for(lambda out=out, turn=turn: list(out.glob("shards/*" if turn % 2 else "*")))
        time.sleep(rng.uniform(0, 0.5 if turn % 2 else 3))
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        errors = run.communicate(timeout=90)[1]
        assert run.returncode == 130 and "same command" in errors, errors
        assert "Traceback" not in errors and "Error:" not in errors.replace("Error: Interr", ""), (
            errors
        )
        assert wait_for(lambda family=family: not any(map(is_working, family)), 20)


def is_working(process):
    try:
        return process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False
