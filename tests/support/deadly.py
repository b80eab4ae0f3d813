"""A Dask worker that loads this dies in the first search shard if there is a file `doom`."""

import os
import signal
from pathlib import Path


def dask_setup(worker):
    from nearfield.core.retrieval.search import shards

    write = shards.write_shard

    def write_or_die(piece, run, rows, top):
        root = piece.root
        doom = root.parent / "doom"
        if doom.exists() and rows.start == 0:
            if doom.read_text() == "once":
                doom.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        with Path(root.parent, "writers").open("a") as file:
            print(os.getpid(), file=file)
        return write(piece, run, rows, top)

    shards.write_shard = write_or_die
