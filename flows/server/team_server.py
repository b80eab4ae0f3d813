"""What a team's own Prefect server needs before `deployments/prefect.yaml` is deployed to it."""

from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from ...core.job.kinds import JOBS
from .dead_runs import MESSAGE

POOLS = "nearfield-cpu", "nearfield-gpu"
AUTOMATION = "Nearfield: crash silent runs"
_SILENCE = timedelta(minutes=10)  # over three of Prefect's heartbeats


def prepare_server(silence: timedelta = _SILENCE) -> None:
    """Leaves alone what is already there."""
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        for name in POOLS:
            try:
                client.create_work_pool(
                    WorkPoolCreate(name=name, type="process", base_job_template=template)
                )
            except ObjectAlreadyExists:
                continue
        if not client.read_automations_by_name(AUTOMATION):
            client.create_automation(_crash_after(silence))


def _crash_after(silence: timedelta) -> AutomationCore:
    ends = "Completed", "Failed", "Cancelled", "Crashed", "Paused", "Suspended"
    trigger = {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.role": "flow", "prefect.resource.name": list(JOBS)},
        "after": ["prefect.flow-run.heartbeat"],
        "expect": [f"prefect.flow-run.{name}" for name in ("heartbeat", *ends)],
        "for_each": ["prefect.resource.id"],
        "threshold": 1,
        "within": silence,
    }
    action = {"type": "change-flow-run-state", "state": "CRASHED", "message": MESSAGE}
    return AutomationCore.model_validate(
        {"name": AUTOMATION, "trigger": trigger, "actions": [action]}
    )
