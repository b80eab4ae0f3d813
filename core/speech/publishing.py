"""The last stage: make a checked plan the folder's own."""

from dataclasses import asdict

from ...storage.inputs.skipped import publish_skipped
from ...storage.speech.plan import HeaderPiece, StoredPlan
from ..reporting import REPORT
from .epochs import Figures
from .selection import Selection
from .summary import BatchSummary


def publish(
    plan: StoredPlan, figures: Figures, chosen: Selection, seconds: dict[str, float]
) -> BatchSummary:
    root, record = plan.path, plan.record
    plan.publish()
    for piece in HeaderPiece.stored(root):  # the audio may change before the next run
        piece.discard()
    skipped_file = publish_skipped(root, chosen.skipped_path)
    return BatchSummary(
        out=str(root),
        plan=record.id,
        utterances=len(plan.durations),
        hours=float(plan.durations.sum() / 3600),
        too_short=chosen.too_short,
        too_long=chosen.too_long,
        filtered_hours=chosen.filtered_seconds / 3600,
        skipped=chosen.skipped,
        skipped_file=str(skipped_file) if skipped_file else None,
        epochs=len(record.epochs),
        steps=record.steps,
        world_size=record.settings["world_size"],
        **asdict(figures),
        seconds=seconds,
        report=str(root / REPORT),
    )
