"""Each job as a Prefect flow: its runs' names and inputs, and what the server hears of them."""

import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.logging.loggers import flow_run_logger
from prefect.runtime import flow_run

from ..core.job.kinds import JobKind
from ..storage.inputs.path_lists import ENDING
from ..storage.warning_log import collecting_warnings
from ..tasks.watching import ServerLost, is_watched, recorded, tell_server
from .long_inputs import is_long, short_name, shortened
from .report_links import linking_reports
from .scheduling.overrides import with_jobs_own
from .server.connection import announce_run, local_server_in_use
from .server.contact import impatient_client, is_silent, keeping_contact, wait_for_events
from .server.dead_runs import note_completion
from .server.lease_keeper import kept_lease
from .stages import run_stages


@cache
def flow_of(job: JobKind) -> Flow[..., Any]:
    """It checks its own parameters, once a schedule's overrides are laid over the job's."""
    stages = job.load_run().__wrapped__

    @wraps(stages)
    def announced(*arguments: Any, **named: Any) -> Any:
        given = inspect.signature(stages).bind_partial(*arguments, **named).arguments
        given = with_jobs_own(given)
        with keeping_contact(), _shown(job, Path(given.get("out") or ".")):
            return run_stages(job, given)

    announced.__name__ = announced.__qualname__ = job.function
    return Flow(
        recorded(announced),
        name=job.name,
        persist_result=False,
        validate_parameters=False,
        flow_run_name=lambda: _run_name(job),
    )


def call_on_server(job: JobKind, given: dict[str, Any]) -> Any:
    if FlowRunContext.get():  # Prefect starts a subflow on a client that would wait for minutes
        with impatient_client() as client:
            if is_silent(client):
                raise ServerLost("The Prefect server does not answer.")
    with keeping_contact(), ExitStack() as stack:
        if job.source and is_long(paths := given[job.source.parameter]):
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="nearfield-")))
            given = given | {job.source.parameter: shortened(paths, folder)}
        return flow_of(job)(**given)


def _run_name(job: JobKind) -> str:
    """Such as `corpus.jsonl to map`. Prefect refuses some characters in a name."""
    given = flow_run.parameters
    source = given.get(job.source.parameter) if job.source else None
    source = source or dict(given.get("settings") or {}).get("model") or "nothing"
    name = short_name(source if isinstance(source, list) else [source]).removesuffix(ENDING)
    out = Path(given.get("out") or "nowhere").name
    return f"{name} to {out}".translate(str.maketrans("%&<>", "____"))


@contextmanager
def _shown(job: JobKind, out: Path) -> Iterator[None]:
    context = FlowRunContext.get()
    if not (is_watched() and context and (run := context.flow_run) and run.state):
        yield
        return
    log = flow_run_logger(run, context.flow)
    is_local = local_server_in_use()
    wait_for_events()
    announce_run()
    with kept_lease(run.state.state_details.deployment_concurrency_lease_id):
        with (
            collecting_warnings(lambda text: tell_server(partial(log.warning, "%s", text))),
            linking_reports(job, out),
        ):
            yield
        if is_local:
            note_completion(str(run.id))
