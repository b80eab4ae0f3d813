"""How long the commands that only read take, on the map named or that of `make demo`."""

import subprocess
import sys
from functools import partial

from support.common import NEARFIELD, print_target, race

COMMANDS = ["--help", f"show {sys.argv[1] if sys.argv[1:] else 'demo/map'} 100", "knn --help"]
ROUNDS = 11


def main() -> None:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    entrants = {line: partial(run, [NEARFIELD, *line.split()]) for line in COMMANDS}
    for line, seconds in race(entrants, ROUNDS).items():
        print_target(f"seconds for nearfield {line}", round(seconds, 2), 1, at_most=True)


if __name__ == "__main__":
    main()
