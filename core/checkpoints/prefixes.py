"""Inferring what stands before the names in a checkpoint, in a model, or in both."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...storage.checkpoints.tensors import Tensors
from ...storage.errors import InputError
from .names import as_prefix, other_spellings, prefixes_of
from .slots import Slot

_CANDIDATES = 48


class Prefixes(NamedTuple):
    source: str
    target: str


class Lookup:
    def __init__(self, tensors: Tensors, slots: Sequence[Slot]) -> None:
        self.tensors, self.slots = tensors, slots
        own = {name for slot in slots for name in (slot.name, *slot.tied)}
        self._aliases = {
            slot.name: [
                alias
                for name in (slot.name, *slot.tied, *slot.aliases)
                for alias in (name, *other_spellings(name))
                if alias not in own
            ]
            for slot in slots
        }

    def names_of(self, slot: Slot) -> list[str]:
        return [slot.name, *slot.tied, *self._aliases[slot.name]]

    def sources(self, slot: Slot, pair: Prefixes) -> list[str]:
        """Several only where the model ties them."""

        def present(names: Iterable[str]) -> list[str]:
            inside = (name for name in names if name.startswith(pair.target))
            moved = (pair.source + name.removeprefix(pair.target) for name in inside)
            return [name for name in moved if name in self.tensors]

        return present((slot.name, *slot.tied)) or present(self._aliases[slot.name])[:1]


def infer_prefixes(lookup: Lookup, source: str | None, target: str | None) -> Prefixes:
    """The pair under which most tensors fit. It must explain over half of either side."""
    own = {slot.name: lookup.names_of(slot) for slot in lookup.slots}
    sources = _candidates([[name] for name in lookup.tensors], source, "--prefix", "checkpoint")
    targets = _candidates(list(own.values()), target, "--target-prefix", "model")
    given = Prefixes(as_prefix(source or ""), as_prefix(target or ""))
    in_reach = sum(name.startswith(given.source) for name in lookup.tensors)
    to_fill = sum(slot.name.startswith(given.target) for slot in lookup.slots)
    scores = {given: (0, 0)}
    for new in targets:
        slots = [s for s in lookup.slots if any(name.startswith(new) for name in own[s.name])]
        for pair in (Prefixes(old, new) for old in sources):
            found = [(s, names[0]) for s in slots if (names := lookup.sources(s, pair))]
            if pair == given or 2 * len(found) > min(in_reach, to_fill):
                fitting = sum(lookup.tensors[name].shape == slot.shape for slot, name in found)
                scores[pair] = fitting, len(found)
    best = max(scores.values())
    return _only([pair for pair, score in scores.items() if score == best], lookup)


def _candidates(names: list[list[str]], given: str | None, flag: str, side: str) -> list[str]:
    counts = Counter(
        prefix
        for same in names
        for prefix in dict.fromkeys(p for n in same for p in prefixes_of(n))
    )
    start = as_prefix(given or "")
    if start not in counts:
        known = ", ".join(prefix for prefix, _ in counts.most_common(6) if prefix)
        raise InputError(f"{flag} {given}: no name in the {side} starts so. It has {known}")
    if given is not None and not start:
        return [""]
    return [prefix for prefix, _ in counts.most_common() if prefix.startswith(start)][:_CANDIDATES]


def _only(pairs: list[Prefixes], lookup: Lookup) -> Prefixes:
    """Pairs that put the same tensors in the same places are one choice."""
    distinct: dict[frozenset[object], Prefixes] = {}
    for pair in sorted(pairs, key=lambda pair: (len(pair.source) + len(pair.target), pair)):
        found = ((slot.name, lookup.sources(slot, pair)) for slot in lookup.slots)
        places = frozenset((slot, lookup.tensors[n].place) for slot, names in found for n in names)
        if not any(places <= earlier for earlier in distinct):
            distinct[places] = pair
    first, *others = distinct.values()
    if not others:
        return first
    side, flag = (
        (0, "--prefix") if any(o.source != first.source for o in others) else (1, "--target-prefix")
    )
    names = list(dict.fromkeys(f"'{pair[side]}'" for pair in distinct.values()))
    raise InputError(
        f"The prefixes {', '.join(names[:8])} of the {('checkpoint', 'model')[side]} fit equally "
        f"well. Choose one with {flag}."
    )
