"""Exact search on a CPU as K grows, beside making all the scores and sorting them."""

import numpy as np
from support.common import pep_vectors, print_table, print_target, race

from nearfield.core.compute.devices import worker_threads
from nearfield.core.search.cpu.exact import search_exact
from nearfield.core.search.cpu.tiles import TILE, unit_vectors
from nearfield.core.search.join import Join, Side
from nearfield.storage.arrays import spans

ROWS = 10_000
SIZES = 16, 64, 128, 512, 2048
ROUNDS = 3


def main() -> None:
    side = Side(*(array[:ROWS] for array in pep_vectors()))
    join, rows, unit = Join(side, side), np.arange(ROWS), unit_vectors(side.vectors[:])

    def sort_scores() -> None:
        """NumPy's vectorised sort, which is several times as fast as PyTorch's."""
        with worker_threads() as pool:
            tiles = spans(ROWS, TILE)
            list(pool.map(lambda tile: len((unit[tile] @ unit.T).numpy().argsort()), tiles))

    for k in SIZES:  # compiles the kernels
        search_exact(join, rows[:TILE], k)
    ours = {f"K = {k:,}": lambda k=k: search_exact(join, rows, k) for k in SIZES}
    seconds = race(ours | {"Products and argsort": sort_scores}, ROUNDS)
    print_table(list(seconds), [[f"{time:.2f} s" for time in seconds.values()]])
    ratio = seconds[f"K = {max(SIZES):,}"] / seconds["Products and argsort"]
    print_target("the largest K over sorting", ratio, 1.5, at_most=True)


if __name__ == "__main__":
    main()
