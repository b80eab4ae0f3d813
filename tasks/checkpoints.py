"""The task of the checkpoint import."""

from pathlib import Path

from ..core.checkpoints import importing
from ..core.checkpoints.account import Account, IncompleteImport
from ..core.checkpoints.importing import account_markdown
from ..core.checkpoints.settings import ImportSettings
from .progress import SHOWN
from .step import attach_summary, step


@step(name="match-and-write")
def match_and_write(checkpoint: Path, out: Path, settings: ImportSettings) -> Account:
    try:
        account = importing.import_with_progress(checkpoint, out, settings, SHOWN)
    except IncompleteImport as error:
        attach_summary(account_markdown(error.account))
        raise
    attach_summary(account_markdown(account))
    return account
