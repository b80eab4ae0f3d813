"""The decorator of every task. Resume comes from the pieces on disk, so none is cached."""

import errno
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from ..core.job.changed_settings import changed_settings, changes_text
from ..core.job.report import markdown_warnings
from ..core.job.settings import Settings
from ..storage.folder.job_records import RecordFile
from .progress import note
from .watching import recorded, tell_server, watched

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# What a network or its file system may get over. Bad input and a full disk will not pass.
_PASSING = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET}
_RETRY_SECONDS = [1, 10]


def _may_pass(error: BaseException | None) -> bool:
    while isinstance(error, BaseException):
        if isinstance(error, OSError) and error.errno in _PASSING:
            return True
        error = error.__cause__
    return False


class _Step(Task[..., Any]):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        through_prefect = partial(super().__call__, *arguments, **named)
        return watched(through_prefect, partial(self._directly, *arguments, **named))

    def _directly(self, *arguments: Any, **named: Any) -> Any:
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(1 + len(_RETRY_SECONDS)),
            wait=wait_chain(*map(wait_fixed, _RETRY_SECONDS)),
            reraise=True,
        )
        plain = (one.unquote() if isinstance(one, quote) else one for one in arguments)
        return retrying(self.fn, *plain, **named)


def step(
    **options: Any,
) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """Takes the options of Prefect's `task`."""
    usual = {
        "cache_policy": NO_CACHE,
        "persist_result": False,
        "retries": len(_RETRY_SECONDS),
        "retry_delay_seconds": _RETRY_SECONDS,
        "retry_condition_fn": lambda task, run, state: _may_pass(state.data),
    }
    return lambda work: _Step(recorded(work), **usual | options)


def unvisited(argument: Value) -> Value:
    """For a task's argument that may be long. Prefect would search each value for futures."""
    return cast(Value, quote(argument))


def attach_summary(markdown: str) -> None:
    whole = markdown_warnings() + markdown
    tell_server(partial(create_markdown_artifact, whole, "summary", "Run summary"))


def note_changed_settings(root: Path, record: RecordFile, settings: Settings) -> None:
    if changed := changed_settings(root, record, settings.model_dump(mode="json")):
        note(f"{changes_text(root, changed)} This run replaces that result.")
