"""Deploying again and stopping, with the schedules and pauses that users made in the UI kept.

A deployment's version says which job file and which schedule of it were applied, so that only a
change in the file changes a schedule.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self
from uuid import UUID

from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.exceptions import ObjectNotFound

from ...storage.hashing import fingerprint
from .job_file import NamedJob

TAG = "nearfield"
_SLUG = "job-file"
_VERSION = re.compile(r"file (\w+), schedule (\w+)(, not served)?")
_UNSERVED_AFTER = timedelta(seconds=30)
_PAGE = 200


class Applied(NamedTuple):
    file: str
    schedule: str = "none"
    is_resting: bool = False  # paused by the end of `serve`, and not by a user

    @classmethod
    def of(cls, file: Path | None, job: NamedJob | None) -> Self:
        name = _name_of(file) if file and job else "none"
        if job is None or job.schedule is None:
            return cls(name)
        return cls(name, fingerprint(job.cron, str(job.interval), job.timezone)[:8])

    @classmethod
    def to(cls, deployment: Any) -> Self | None:
        """Nothing if `serve` did not deploy it."""
        found = _VERSION.fullmatch(deployment.version or "")
        return found and cls(found[1], found[2], bool(found[3]))

    def __str__(self) -> str:
        return f"file {self.file}, schedule {self.schedule}" + ", not served" * self.is_resting


def _name_of(file: Path) -> str:
    return fingerprint(str(file.expanduser().resolve()))[:8]


def deployed_as(client: Any, name: str) -> Any:
    with suppress(ObjectNotFound):
        return client.read_deployment_by_name(name)
    return None


def is_paused_by_user(old: Any) -> bool:
    applied = old and Applied.to(old)
    return bool(applied and old.paused and not applied.is_resting)


def apply_schedule(
    client: Any, deployment: UUID, old: Any, new: Applied, job: NamedJob | None
) -> None:
    before = old and Applied.to(old)
    if before and before.schedule == new.schedule:
        return
    schedule = job and job.schedule
    own = [one for one in old.schedules if one.slug == _SLUG] if old else []
    for one in own:
        client.delete_deployment_schedule(deployment, one.id)
    if schedule:
        made = DeploymentScheduleCreate.from_schedule(schedule)
        kept = {"parameters": own[0].parameters, "active": own[0].active} if own else {}
        client.create_deployment_schedules(
            deployment, [made.model_copy(update={"slug": _SLUG} | kept)]
        )


def retire_others(client: Any, served: Collection[UUID], file: Path | None) -> None:
    """Jobs that are no longer in this file. Those of another `serve` are left to it."""
    for old in list(_deployments(client)):
        if old.id in served or old.work_pool_name or not (applied := Applied.to(old)):
            continue
        if not (file and applied.file == _name_of(file)):
            if not old.last_polled or datetime.now(UTC) - old.last_polled > _UNSERVED_AFTER:
                rest(client, [old.id])
            continue
        for one in old.schedules:
            if one.slug == _SLUG:
                client.delete_deployment_schedule(old.id, one.id)
            elif one.active:
                client.update_deployment_schedule(old.id, one.id, active=False)
        version = str(applied._replace(schedule="none"))
        client.update_deployment(old.id, DeploymentUpdate(version=version))
        rest(client, [old.id])


def rest(client: Any, deployments: Collection[UUID]) -> None:
    """With nothing to run them, their ticks would only pile up."""
    for old in map(client.read_deployment, deployments):
        if (applied := Applied.to(old)) and not old.paused:
            version = str(applied._replace(is_resting=True))
            client.update_deployment(old.id, DeploymentUpdate(paused=True, version=version))


def _deployments(client: Any) -> Iterator[Any]:
    ours, seen = DeploymentFilter.model_validate({"tags": {"all_": [TAG]}}), 0
    while page := client.read_deployments(deployment_filter=ours, limit=_PAGE, offset=seen):
        seen += len(page)
        yield from page
