"""Storing a plan's epochs, checking them, and getting any epoch of a stored plan."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...storage.errors import InputError, NearfieldError, warn_once
from ...storage.folder.job_records import timestamp
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.progress import Advance
from ...storage.speech.entries import EntryPiece
from ...storage.speech.plan import (
    Epoch,
    EpochPiece,
    PlanRecord,
    SelectionPiece,
    StoredPlan,
    open_plan,
)
from . import measures
from .budgets import Lengths
from .planner import Planner
from .rules import Rules
from .settings import BatchSettings


@dataclass(frozen=True)
class Figures:
    """Shares from 0 to 1, as means over the stored epochs."""

    padding: float
    random_padding: float
    repeated_pairs: float
    imbalance: float
    token_padding: float | None = None


@lru_cache(maxsize=1)
def _planner(root: Path, selection: str, rules: Rules) -> Planner:
    piece = SelectionPiece(root, selection)
    tokens, mix = map(piece.optional, (SelectionPiece.tokens, SelectionPiece.mix))
    return Planner(piece.durations, rules, tokens, mix)


def _rules_of(record: PlanRecord) -> Rules:
    return Rules.from_settings(record.settings, record.scatters_short)


def _rules(root: Path, selection: str, settings: BatchSettings) -> Rules:
    """Planning a folder's own plan again changes no batch, whichever release made it."""
    rules, chosen = Rules.from_settings(settings.model_dump()), SelectionPiece(root, selection)
    with suppress(NearfieldError):
        old = open_plan(root)
        if (
            _rules_of(old.record) == replace(rules, scatters_short=True)
            and not chosen.holds(SelectionPiece.mix)
            and np.array_equal(old.rows, chosen.rows)
            and np.array_equal(old.durations, chosen.durations)
        ):
            return _rules_of(old.record)
    return rules


def _epoch_size(chosen: SelectionPiece) -> int:
    mix = chosen.optional(SelectionPiece.mix)
    return len(chosen.rows) if mix is None else int(mix[:, 2].sum())


def write_epoch(
    root: Path, selection: str, settings: BatchSettings, number: int, advance: Advance
) -> str:
    rules = _rules(root, selection, settings)
    key = rules.key(_epoch_size(SelectionPiece(root, selection)))
    piece = EpochPiece.named(root, f"{fingerprint(selection, key)}-{number}")
    if not piece.is_intact():
        piece.write(**_planner(root, selection, rules).epoch(number)._asdict())
    advance(1)
    return piece.name


def epoch_of(plan: StoredPlan, number: int) -> Epoch:
    """One that is not stored is computed, and is what would have been stored."""
    if number < 0:
        raise InputError(f"There is no epoch {number}. They count from 0.")
    if stored := plan.stored_epoch(number):
        return stored
    return _planner(plan.path, plan.record.selection, _rules_of(plan.record)).epoch(number)


def checked_plan(
    root: Path, entries: str, selection: str, epochs: list[str], settings: BatchSettings
) -> tuple[PlanRecord, Figures]:
    rules, chosen = _rules(root, selection, settings), SelectionPiece(root, selection)
    columns = [EntryPiece(root, entries).id_keys, chosen.rows, chosen.durations]
    optional = map(chosen.optional, (SelectionPiece.tokens, SelectionPiece.mix))
    columns += [column for column in optional if column is not None]
    record = PlanRecord(
        id=fingerprint(*map(array_fingerprint, columns), rules.key(_epoch_size(chosen)))[:16],
        created=timestamp(),
        settings=settings.model_dump(mode="json"),
        steps=_planner(root, selection, rules).steps,
        entries=entries,
        selection=selection,
        epochs=epochs,
        scatters_short=rules.scatters_short,
    )
    plan = StoredPlan(root, record)
    means = np.mean(list(_checked_figures(plan, rules)), axis=0).tolist()
    _planner.cache_clear()
    lengths = Lengths(plan.durations, plan.tokens)
    if plan.mix is not None:
        lengths = lengths.at(epoch_of(plan, 0).order)
    shuffled = measures.random_batches(lengths.durations, rules, lengths.tokens)
    return record, Figures(means[0], measures.padding(lengths.durations, shuffled), *means[1:])


def _checked_figures(plan: StoredPlan, rules: Rules) -> Iterator[list[float]]:
    durations, tokens, mix, steps = plan.durations, plan.tokens, plan.mix, plan.record.steps
    following, uses = epoch_of(plan, 0), 0
    for number in range(len(plan.record.epochs)):
        epoch, following = following, epoch_of(plan, number + 1)
        broken = measures.broken_promises(durations, epoch, rules, steps, tokens, mix)
        if mix is not None and not broken:
            uses = uses + np.bincount(epoch.order, minlength=len(durations))
            broken += ["a source repeats too soon"] * measures.repeats_too_soon(uses, mix)
        if broken:
            raise NearfieldError(f"The plan was not published. In epoch {number}, {broken[0]}.")
        if (taken := (len(epoch.edges) - 1) // rules.world_size) > steps:
            warn_once(f"Epoch {number} draws more audio than most, and has {taken:,} steps.")
        yield [
            measures.padding(durations, epoch),
            measures.repeated_pairs(epoch, following),
            measures.imbalance(durations, epoch, rules.world_size),
            *([] if tokens is None else [measures.padding(tokens, epoch)]),
        ]


def utterances_at(
    plan: StoredPlan, step: int, rank: int | None, epoch: int | None
) -> list[dict[str, object]]:
    """Without `epoch`, steps count on through the epochs."""
    ranks = plan.record.settings["world_size"]
    if epoch is None:
        epoch, step = _epoch_and_step(plan, step, ranks)
    order, edges = epoch_of(plan, epoch)
    if step >= (steps := (len(edges) - 1) // ranks) or (rank or 0) >= ranks:
        raise InputError(f"This plan has steps 0 to {steps - 1} and ranks 0 to {ranks - 1}.")
    return [
        {
            "epoch": epoch,
            "step": step,
            "rank": one,
            "id": plan.id(place),
            "index": row,
            "duration": float(plan.durations[place]),
            "audio": plan.entries.source(row).get("audio"),
            **(
                {"source": plan.sources[plan.source_numbers(place)]["name"]} if plan.sources else {}
            ),
        }
        for one in (range(ranks) if rank is None else [rank])
        for place in order[slice(*edges[step * ranks + one :][:2])]
        for row in [int(plan.rows[place])]
    ]


def _epoch_and_step(plan: StoredPlan, step: int, ranks: int) -> tuple[int, int]:
    """An epoch of a mix may have more steps than the others."""
    known = len(plan.record.epochs) if plan.sources else 0
    for number in range(known):
        if step < (steps := (len(epoch_of(plan, number).edges) - 1) // ranks):
            return number, step
        step -= steps
    return known + step // plan.record.steps, step % plan.record.steps
