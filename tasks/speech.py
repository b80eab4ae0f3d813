"""The tasks of the flow that plans speech batches."""

from pathlib import Path

from ..core.speech import epochs, reading, selection
from ..core.speech.publishing import publish, write_report
from ..core.speech.settings import BatchSettings
from ..core.speech.summary import BatchSummary
from ..storage.speech.plan import PlanRecord, StoredPlan
from .progress import advancer
from .step import attach_summary, step

read_manifest = step(name="read-manifest")(selection.read_manifests)
select = step(name="select")(selection.select)
verify = step(name="verify")(epochs.checked_plan)


@step(name="find-durations", task_run_name="durations-{shard[0]}-{shard[1]} of {root.name}")
def find_durations(root: Path, entries: str, shard: tuple[int, int]) -> str:
    return reading.read_headers(root, entries, shard, advancer())


@step(name="count-tokens", task_run_name="tokens-{shard[0]}-{shard[1]} of {root.name}")
def count_tokens(root: Path, entries: str, shard: tuple[int, int], settings: BatchSettings) -> str:
    name = reading.count_tokens(root, entries, shard, settings)
    advancer()(shard[1] - shard[0])
    return name


@step(name="plan-epoch", task_run_name="plan-epoch-{number} of {root.name}")
def plan_epoch(root: Path, chosen: str, settings: BatchSettings, number: int) -> str:
    name = epochs.write_epoch(root, chosen, settings, number)
    advancer()(1)
    return name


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
