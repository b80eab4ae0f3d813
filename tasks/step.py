"""The decorator of every task. Resume comes from the pieces on disk, so none is cached."""

import errno
from collections.abc import Callable
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from ..core.job.report import markdown_warnings
from .watching import recorded, tell_server, watched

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


def as_task(name: str, title: str, work: Callable[[], Value]) -> Value:
    """Prefect sees neither the arguments nor the outcome, whose every value it would visit."""
    outcomes = []

    @recorded
    def run() -> None:
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(1 + len(_RETRY_SECONDS)),
            wait=wait_chain(*map(wait_fixed, _RETRY_SECONDS)),
            reraise=True,
        )
        outcomes.append(retrying(work))

    def through_prefect() -> None:
        from prefect import task
        from prefect.cache_policies import NO_CACHE

        usual: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
        task(name=name, task_run_name=lambda: title, **usual)(run)()

    watched(through_prefect, run)
    return outcomes[-1]


def attach_summary(markdown: str) -> None:
    def send() -> None:
        from prefect.artifacts import create_markdown_artifact

        create_markdown_artifact(markdown_warnings() + markdown, "summary", "Run summary")

    tell_server(send)
