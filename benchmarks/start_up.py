"""How long the commands that only read take, on the map that `make demo` builds."""

import subprocess
from functools import partial

from common import NEARFIELD, print_target, race

COMMANDS = ["--help", "show demo/map 100"]
ROUNDS = 11


def main() -> None:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    entrants = {line: partial(run, [NEARFIELD, *line.split()]) for line in COMMANDS}
    for line, seconds in race(entrants, ROUNDS).items():
        print_target(f"seconds for nearfield {line}", round(seconds, 2), 1, at_most=True)


if __name__ == "__main__":
    main()
