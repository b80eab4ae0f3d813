"""Storing a plan's epochs, checking them, and getting any epoch of a stored plan."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...storage.errors import InputError, NearfieldError
from ...storage.folder.job_records import timestamp
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.speech.entries import EntryPiece
from ...storage.speech.plan import Epoch, EpochPiece, PlanRecord, SelectionPiece, StoredPlan
from . import measures
from .planner import Planner, Rules
from .settings import BatchSettings


@dataclass(frozen=True)
class Figures:
    """Shares from 0 to 1, as means over the stored epochs."""

    padding: float
    random_padding: float
    repeated_pairs: float
    imbalance: float


@lru_cache(maxsize=1)
def _planner(root: Path, selection: str, rules: Rules) -> Planner:
    return Planner(SelectionPiece(root, selection).durations, rules)


def write_epoch(root: Path, selection: str, settings: BatchSettings, number: int) -> str:
    rules = Rules.from_settings(settings.model_dump())
    piece = EpochPiece.named(root, f"{fingerprint(selection, asdict(rules))}-{number}")
    if not piece.is_intact():
        piece.write(**_planner(root, selection, rules).epoch(number)._asdict())
    return piece.name


def epoch_of(plan: StoredPlan, number: int) -> Epoch:
    """One that is not stored is computed, and is what would have been stored."""
    if number < 0:
        raise InputError(f"There is no epoch {number}. They count from 0.")
    rules = Rules.from_settings(plan.record.settings)
    return plan.stored_epoch(number) or _planner(plan.path, plan.record.selection, rules).epoch(
        number
    )


def checked_plan(
    root: Path, entries: str, selection: str, epochs: list[str], settings: BatchSettings
) -> tuple[PlanRecord, Figures]:
    rules = Rules.from_settings(settings.model_dump())
    chosen = SelectionPiece(root, selection)
    columns = EntryPiece(root, entries).id_keys, chosen.rows, chosen.durations
    record = PlanRecord(
        id=fingerprint(*map(array_fingerprint, columns), asdict(rules))[:16],
        created=timestamp(),
        settings=settings.model_dump(mode="json"),
        steps=_planner(root, selection, rules).steps,
        entries=entries,
        selection=selection,
        epochs=epochs,
    )
    plan, rows = StoredPlan(root, record), []
    durations, following = plan.durations, epoch_of(plan, 0)
    for number in range(len(epochs)):
        epoch, following = following, epoch_of(plan, number + 1)
        if broken := measures.broken_promises(durations, epoch, rules, record.steps):
            raise NearfieldError(f"The plan was not published. In epoch {number}, {broken[0]}.")
        pairs = measures.repeated_pairs(epoch, following)
        imbalance = measures.imbalance(durations, epoch, rules.world_size)
        rows.append((measures.padding(durations, epoch), pairs, imbalance))
    del following
    _planner.cache_clear()
    padding, pairs, imbalance = np.mean(rows, axis=0).tolist()
    at_random = measures.padding(durations, measures.random_batches(durations, rules))
    return record, Figures(padding, at_random, pairs, imbalance)


def utterances_at(
    plan: StoredPlan, step: int, rank: int | None, epoch: int | None
) -> list[dict[str, object]]:
    """Without `epoch`, steps count on through the epochs."""
    steps, ranks = plan.record.steps, plan.record.settings["world_size"]
    if epoch is None:
        epoch, step = divmod(step, steps)
    if step >= steps or (rank or 0) >= ranks:
        raise InputError(f"This plan has steps 0 to {steps - 1} and ranks 0 to {ranks - 1}.")
    order, edges = epoch_of(plan, epoch)
    return [
        {
            "epoch": epoch,
            "step": step,
            "rank": one,
            "id": plan.entries.id(row),
            "index": row,
            "duration": float(plan.durations[place]),
            "audio": plan.entries.source(row).get("audio"),
        }
        for one in (range(ranks) if rank is None else [rank])
        for place in order[slice(*edges[step * ranks + one :][:2])]
        for row in [int(plan.rows[place])]
    ]
