"""The tasks of the flow that plans speech batches."""

from pathlib import Path

from ..core.speech import epochs, selection
from ..core.speech.publishing import publish
from ..core.speech.report import write_report
from ..core.speech.settings import BatchSettings
from ..core.speech.summary import BatchSummary
from ..storage.speech.plan import PlanRecord, StoredPlan
from .progress import advancer
from .step import attach_summary, step


@step(name="read-manifest")
def read_manifest(
    root: Path, manifests: list[str], settings: BatchSettings
) -> tuple[str, list[tuple[int, int]]]:
    return selection.read_manifests(root, manifests, settings)


@step(name="find-durations", task_run_name="durations-{shard[0]}-{shard[1]} of {root.name}")
def find_durations(root: Path, entries: str, shard: tuple[int, int]) -> str:
    return selection.read_headers(root, entries, shard, advancer())


@step(name="select")
def select(
    root: Path, entries: str, headers: list[str], settings: BatchSettings
) -> selection.Selection:
    return selection.select(root, entries, headers, settings)


@step(name="plan-epoch", task_run_name="plan-epoch-{number} of {root.name}")
def plan_epoch(root: Path, chosen: str, settings: BatchSettings, number: int) -> str:
    name = epochs.write_epoch(root, chosen, settings, number)
    advancer()(1)
    return name


@step(name="verify")
def verify(
    root: Path, entries: str, chosen: str, planned: list[str], settings: BatchSettings
) -> tuple[PlanRecord, epochs.Figures]:
    return epochs.checked_plan(root, entries, chosen, planned, settings)


@step(name="publish-and-report")
def publish_and_report(
    root: Path,
    record: PlanRecord,
    figures: epochs.Figures,
    chosen: selection.Selection,
    seconds: dict[str, float],
) -> BatchSummary:
    plan = StoredPlan(root, record)
    summary = publish(plan, figures, chosen, seconds)
    attach_summary(write_report(plan, summary))
    return summary
