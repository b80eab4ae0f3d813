"""The flow that imports a checkpoint."""

from pathlib import Path

from prefect import flow

from ..core.checkpoints.account import Account
from ..core.checkpoints.settings import ImportSettings
from ..tasks import checkpoints as tasks
from .connection import announce_run


@flow(name="import-checkpoint", persist_result=False)
def import_checkpoint(checkpoint: Path, out: Path, settings: ImportSettings) -> Account:
    """Turn a trainer's checkpoint into a model folder, and account for every tensor."""
    announce_run()
    return tasks.match_and_write(checkpoint, out, settings)
