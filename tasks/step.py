"""The decorator of every task. Resume comes from the pieces on disk, so none is cached."""

import errno
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from ..core.changed_settings import changed_settings, changes_text
from ..core.settings import Settings
from ..storage.folder.job_records import RecordFile
from .progress import note

Value = TypeVar("Value")

# What a network or its file system may get over. Bad input and a full disk will not pass.
_PASSING = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET}


def _may_pass(task: Any, run: Any, state: Any) -> bool:
    error = state.data
    while isinstance(error, BaseException):
        if isinstance(error, OSError) and error.errno in _PASSING:
            return True
        error = error.__cause__
    return False


step = partial(
    task,
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[1, 10],
    retry_condition_fn=_may_pass,
)


def unvisited(argument: Value) -> Value:
    """For a task's argument that may be long. Prefect would search each value for futures."""
    return cast(Value, quote(argument))


def attach_summary(markdown: str) -> None:
    create_markdown_artifact(markdown, key="summary", description="Run summary")


def note_changed_settings(root: Path, record: RecordFile, settings: Settings) -> None:
    if changed := changed_settings(root, record, settings.model_dump(mode="json")):
        note(f"{changes_text(root, changed)} This run replaces that result.")
