"""A step as a Prefect task. Resume comes from the pieces on disk, so none is cached."""

import errno
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from ..core.job.report import markdown_warnings
from ..storage.errors import first_line
from .artifacts import create_artifact
from .progress import log
from .watching import recorded, tell_server, watched

Value = TypeVar("Value")

# What a network or its file system may get over. Bad input and a full disk will not pass.
_PASSING = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ECONNRESET}
_RETRY_SECONDS = [1, 10]


def as_task(name: str, title: str, work: Callable[[], Value]) -> Value:
    return watched(lambda: _task(name)(title, work), partial(_step, title, work))[0]


@cache
def _task(name: str) -> Callable[..., Any]:
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    unsaved: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
    return task(name=name, task_run_name="{title}", **unsaved)(_step)


@recorded
def _step(title: str, work: Callable[[], Value]) -> tuple[Value]:
    """In a tuple, or Prefect would visit each of the outcome's values.

    The retries are not Prefect's, since a run with no server needs them too.
    """
    for seconds in _RETRY_SECONDS:
        try:
            return (work(),)
        except Exception as error:
            if not _may_pass(error):
                raise
            log(f"{title} is tried again in {seconds} s: {first_line(error)}")
        time.sleep(seconds)
    return (work(),)


def _may_pass(error: BaseException | None) -> bool:
    while isinstance(error, BaseException):
        if isinstance(error, OSError) and error.errno in _PASSING:
            return True
        error = error.__cause__
    return False


def attach_summary(markdown: str) -> None:
    text = markdown_warnings() + markdown
    tell_server(partial(create_artifact, "markdown", text, "Run summary", "summary"))
