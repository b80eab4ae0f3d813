"""Giving each of a model's slots its tensor from a checkpoint."""

import re
from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import product

from ...storage.checkpoints.tensors import Tensors, dtype_name
from ...storage.errors import InputError
from .account import Account, IncompleteImport, Mismatch
from .leftovers import body_among
from .names import as_prefix, is_counter, prefixes_of
from .prefixes import Lookup, Prefixes, infer_prefixes
from .preparing import Prepared
from .saved_layouts import as_in_memory
from .settings import MatchSettings
from .slots import FROM_BASE, Filled, Slot, Target

_MOST_SUGGESTED = 200


def match(prepared: Prepared, target: Target, settings: MatchSettings) -> tuple[Filled, Account]:
    """Raises `IncompleteImport`, unless a part is allowed and some part is there."""
    filled, account = _match(prepared, target, settings)
    if not account.is_complete and hasattr(target.network, "from_pretrained"):
        tensors = as_in_memory(prepared.tensors, target.network)
        applied = [*prepared.applied, "transformers' own renamings"]
        with suppress(InputError):  # they may have changed the prefix that was given
            other = _match(prepared._replace(tensors=tensors, applied=applied), target, settings)
            filled, account = max((filled, account), other, key=lambda one: len(one[0]))
    fits = (account.is_complete and not account.unused_body) or (settings.allow_partial and filled)
    if not fits or (settings.strict and account.unused):
        raise IncompleteImport(account, settings.strict)
    return filled, account


def _match(prepared: Prepared, target: Target, settings: MatchSettings) -> tuple[Filled, Account]:
    tensors = prepared.tensors
    origins = {name: stored.origins[0] for name, stored in tensors.items()}
    slots = [slot for slot in target.slots if not is_counter(slot.name)]
    lookup = Lookup(tensors, slots)
    pair = infer_prefixes(lookup, settings.prefix, settings.target_prefix)
    found = _assign(lookup, pair)
    mismatched = {
        slot.name: Mismatch(slot.name, origins[names[0]], slot.shape, tensors[names[0]].shape, why)
        for slot in slots
        if (names := found.get(slot.name)) and (why := _objection(slot, names, tensors))
    }
    fitting = found.keys() - mismatched.keys()
    loaded = [slot.name for slot in slots if fitting.issuperset((slot.name, *slot.needs))]
    used = {name for slot in (*loaded, *mismatched) for name in found[slot]}
    unused = [name for name in tensors if name not in used]
    missing = [slot for slot in slots if slot.name not in found]
    body = body_among(unused, used, tensors, pair, as_prefix(settings.prefix or ""), target)
    account = Account(
        loaded=loaded,
        missing=[slot.name for slot in missing],
        mismatched=list(mismatched.values()),
        unused=_stored_names(unused, tensors),
        unused_body=_stored_names(body, tensors),
        passed_over=prepared.passed_over,
        sources={name: origins[found[name][0]] for name in loaded},
        suggestions={n: origins[s] for n, s in _suggestions(missing, unused, tensors).items()},
        prefix=pair.source,
        target_prefix=pair.target,
        notes=[*prepared.notes, *target.notes],
        applied=prepared.applied,
    )
    return {name: tensors[found[name][0]] for name in loaded}, account


def _stored_names(names: list[str], tensors: Tensors) -> list[str]:
    origins = dict.fromkeys(origin for name in names for origin in tensors[name].origins)
    return [name for name in origins if not name.startswith(FROM_BASE)]


def _assign(lookup: Lookup, main: Prefixes) -> dict[str, list[str]]:
    """Heads and root-level parameters stand outside the prefixes, so shorter ones are tried too.

    A shorter pair that also fits what is filled is another copy of the model, and gives nothing.
    """
    found: dict[str, list[str]] = {}
    taken: set[str] = set()
    sources, targets = (prefixes_of(prefix)[::-1] for prefix in main)
    cuts = product(range(len(sources)), range(len(targets)))
    for old, new in sorted(cuts, key=lambda cut: abs(cut[0] - cut[1])):  # even cuts first
        pair = Prefixes(sources[old], targets[new])
        offered = {
            slot.name: names
            for slot in lookup.slots
            if (names := lookup.sources(slot, pair)) and taken.isdisjoint(names)
        }
        rivals = [name for name in offered if name in found]
        if 2 * len(rivals) <= len(found):
            for name, names in offered.items():
                if name not in found and taken.isdisjoint(names):
                    found[name] = names
                    taken.update(names)
    return found


def _objection(slot: Slot, names: list[str], tensors: Tensors) -> str | None:
    stored = tensors[names[0]]
    if stored.shape != slot.shape:
        return "the shapes differ"
    if stored.dtype.is_floating_point != slot.dtype.is_floating_point:
        return f"the model has {dtype_name(slot.dtype)}, the checkpoint {dtype_name(stored.dtype)}"
    for other in names[1:]:
        if not stored.equals(tensors[other]):
            return f"the model ties {names[0]} to {other}, and in the checkpoint they differ"
    return slot.objection(stored.read()) if slot.objection else None


def _suggestions(missing: Sequence[Slot], unused: list[str], tensors: Tensors) -> dict[str, str]:
    """Among unused tensors of the same shape and layer number, the likest name."""

    def numbers(name: str) -> list[str]:
        return re.findall(r"(?<![^.])\d+(?![^.])", name)

    left: dict[object, list[str]] = {}
    for name in unused:
        left.setdefault(tensors[name].shape, []).append(name)
    scored = []
    for slot in missing[:_MOST_SUGGESTED]:
        own, alike = numbers(slot.name), left.get(slot.shape, [])
        same_layer = [name for name in alike if numbers(name)[-len(own) :] == own]
        for name in (same_layer or alike)[:50]:
            scored.append((SequenceMatcher(None, slot.name, name).ratio(), slot.name, name))
    suggested: dict[str, str] = {}
    for _, name, source in sorted(scored, reverse=True):
        if name not in suggested and source not in suggested.values():
            suggested[name] = source
    return suggested
