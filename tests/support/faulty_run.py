"""Runs a command in a child process that meets a fault at its Nth change to a folder."""

import errno
import multiprocessing
import os
import signal
import sys
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import without_prefect

CHANGES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"}
# The children are forked from a process that has done these imports, and nothing else.
CONTEXT = multiprocessing.get_context("forkserver")
OURS = ["nearfield.flows.retrieval", "nearfield.flows.speech", "nearfield.cli.jobs"]
OURS += ["nearfield.flows.curating"]
CONTEXT.set_forkserver_preload(
    [*OURS, "sentence_transformers", "transformers.models.bert.modeling_bert"]
)


class Ended(NamedTuple):
    code: int
    changes: int
    refusals: int  # by the full disk
    errors: str


def start(arguments, folder, fault=None, point=0, log=os.devnull):
    """Returns the process, and values that count its changes and the refusals."""
    changes, refusals = CONTEXT.RawValue("i", 0), CONTEXT.RawValue("i", 0)
    asked = list(map(str, arguments)), str(folder), fault, point, changes, refusals, log
    process = CONTEXT.Process(target=_child, args=asked)
    process.start()
    return process, changes, refusals


def run(arguments, folder, fault=None, point=0):
    with NamedTemporaryFile("r") as log:
        process, changes, refusals = start(arguments, folder, fault, point, log.name)
        process.join(120)
        if process.is_alive():
            process.kill()
            raise TimeoutError(arguments)
        return Ended(process.exitcode, changes.value, refusals.value, log.read())


def _child(arguments, folder, fault, point, changes, refusals, log):
    from nearfield.cli.main import main

    def watch(event, details):
        if event not in CHANGES:
            return
        path = str(details[0])
        creates = event == "os.mkdir" and not os.path.exists(path)
        creates |= event == "open" and bool(details[2] & os.O_CREAT)
        # shutil.rmtree names files relative to an open folder.
        inside = path.startswith(folder) or (event == "os.remove" and not os.path.isabs(path))
        if not inside or (event in ("open", "os.mkdir") and not creates):
            return
        changes.value += 1
        if fault == "kill" and changes.value == point:
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "full" and changes.value >= point and creates:
            refusals.value += 1
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    for target, name, value in without_prefect.replacements():
        setattr(target, name, value)
    os.dup2(os.open(log, os.O_WRONLY), 2)
    sys.addaudithook(watch)
    sys.exit(main(arguments))
