"""The order in which a file's steps run, so that no text is lost to a copy that goes later."""

from collections import Counter
from typing import NamedTuple

from ..step import Turn
from .pipeline_file import WrittenStep


class Sequenced(NamedTuple):
    steps: dict[str, WrittenStep]  # by names of their own, in the order of the run
    moved: list[str]  # in words, where that is not the file's


def in_turn(written: list[WrittenStep]) -> Sequenced:
    """A step that judges texts after they are trimmed does so before that too."""
    seen, named, placed, moved = Counter[str](), dict[str, WrittenStep](), [], []
    for one in written:
        seen[one.job] += 1
        name, turn = one.job + f" {seen[one.job]}" * (seen[one.job] > 1), one.step.turn
        passed = {
            other: its.step.turn
            for other, its in named.items()
            if its.step.turn > turn and set(its.sources) & set(one.sources)
        }
        named[name] = one
        placed.append((turn, name, one))
        is_twice = turn == Turn.JUDGES_EACH and Turn.CUTS_REPEATS in passed.values()
        if is_twice:
            placed.append((Turn.CUTS_REPEATS, f"{name} again", one))
        if passed:
            again = ", and again on the trimmed texts" * is_twice
            moved.append(f"{name} runs before {' and '.join(passed)}{again}")
    placed.sort(key=lambda one: one[0])
    return Sequenced({name: one for _, name, one in placed}, moved)
