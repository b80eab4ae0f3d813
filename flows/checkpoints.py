"""The flow that imports a checkpoint."""

from pathlib import Path

from ..core.checkpoints.account import Account
from ..core.checkpoints.settings import ImportSettings
from ..tasks import checkpoints as tasks
from .job_flow import job_flow


@job_flow
def import_checkpoint(checkpoint: Path, out: Path, settings: ImportSettings) -> Account:
    """Turn a trainer's checkpoint into a model folder, and account for every tensor.

    Args:
        checkpoint: A checkpoint, an index of shards, or a folder with one.
        out: The output folder: new, empty, or from an earlier run.
        settings: The model to fill, and how names are matched.
    """
    return tasks.match_and_write(checkpoint, out, settings)
