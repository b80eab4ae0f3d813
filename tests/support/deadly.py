"""A Dask worker that loads this dies in the first search shard if there is a file `doom`.

It also lists the functions that it is given, with its process id, in the file `steps`.
"""

import os
import signal
from pathlib import Path


def dask_setup(worker):
    from nearfield.core.retrieval.maps import shards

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

    from nearfield.core.embed import shards as embedding
    from nearfield.core.job import crew
    from nearfield.storage.inputs import parts
    from nearfield.tasks import dask_workers

    parts.PART_BYTES, embedding._MAX_PIECE_TEXTS = 20_000, 128  # so that a small corpus is shared

    run = dask_workers._run

    def run_and_list(shard, on_gpu, token):
        step = shard.args[0] if shard.func is crew._without_progress else shard.func
        with Path(token.parents[2], "steps").open("a") as file:
            print(getattr(step, "__name__", ""), os.getpid(), file=file)
        return run(shard, on_gpu, token)

    dask_workers._run = run_and_list
