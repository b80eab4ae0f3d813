"""The decorator of every task. Resume comes from the pieces on disk, so none is cached."""

from functools import partial

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

step = partial(task, cache_policy=NO_CACHE, persist_result=False)


def attach_summary(markdown: str) -> None:
    create_markdown_artifact(markdown, key="summary", description="Run summary")
