"""The flow that plans speech batches."""

from pathlib import Path

from ..core.job.output_folder import writing_to
from ..core.speech.selection import transcript_shards
from ..core.speech.settings import BatchSettings
from ..core.speech.summary import BatchSummary
from ..storage.progress import StageTimes
from ..storage.speech import PLAN
from ..tasks import speech as tasks
from ..tasks.progress import progress_bar
from ..tasks.step import note_changed_settings, unvisited
from .job_flow import job_flow


@job_flow
def batches(manifests: list[str], out: Path, settings: BatchSettings) -> BatchSummary:
    """Plan the batches of a speech corpus for every epoch, step and rank.

    Args:
        manifests: Lhotse or NeMo manifests or shards, tables of durations, or an input_cfg.
        out: The output folder: new, empty, or from an earlier run.
        settings: How batches are filled and dealt.
    """
    timed = StageTimes()
    with writing_to(out, PLAN) as root:
        note_changed_settings(root, PLAN, settings)
        with timed("read"):
            entries, shards = tasks.read_manifest(root, unvisited(manifests), settings)
        with timed("durations"):
            with progress_bar("headers", shards[-1][1] if shards else 0, "files"):
                headers = [tasks.find_durations(root, entries, shard) for shard in shards]
            shards = transcript_shards(root, entries, settings)
            with progress_bar("tokens", shards[-1][1] if shards else 0, "transcripts"):
                counts = [tasks.count_tokens(root, entries, shard, settings) for shard in shards]
            chosen = tasks.select(root, entries, headers, settings, counts)
        with timed("plan"), progress_bar("plan", settings.epochs, "epochs"):
            planned = [
                tasks.plan_epoch(root, chosen.piece, settings, n) for n in range(settings.epochs)
            ]
        with timed("verify"):
            record, figures = tasks.verify(root, entries, chosen.piece, planned, settings)
        return tasks.publish_and_report(root, record, figures, chosen, timed.seconds)
