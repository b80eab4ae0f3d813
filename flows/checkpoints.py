"""The flow that imports a checkpoint."""

from pathlib import Path

from ..core.checkpoints.account import Account, IncompleteImport
from ..core.checkpoints.importing import account_markdown, import_with_progress
from ..core.checkpoints.settings import ImportSettings
from ..tasks.crew import TaskCrew
from ..tasks.step import attach_summary
from .job_flow import entry_points, job_flow


@job_flow
def run_import_checkpoint(checkpoint: Path, out: Path, settings: ImportSettings) -> Account:
    """Turn a trainer's checkpoint into a model folder, and account for every tensor.

    Args:
        checkpoint: A checkpoint, an index of shards, or a folder with one.
        out: The output folder: new, empty, or from an earlier run.
        settings: The model to fill, and how names are matched.
    """
    crew = TaskCrew(out)
    try:
        asked = checkpoint, out, settings, crew.progress
        account = crew.here("match-and-write", import_with_progress, *asked)
    except IncompleteImport as error:
        attach_summary(account_markdown(error.account))
        raise
    attach_summary(account_markdown(account))
    return account


__getattr__ = entry_points(__name__)
