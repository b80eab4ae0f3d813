"""The decorator of every flow: its runs' names, inputs and warnings, and what the server hears."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.logging.loggers import flow_run_logger
from prefect.runtime import flow_run

from ..core.job.kinds import JOBS, JobKind
from ..storage.inputs.path_lists import ENDING, spelled_out
from ..storage.warning_log import collecting_warnings, with_warnings
from ..tasks.watching import is_watched, recorded, tell_server, watched
from .long_inputs import is_long, short_name, shortened
from .report_links import linking_reports
from .scheduling.overrides import with_jobs_own
from .server.connection import announce_run, local_server_in_use
from .server.dead_runs import note_completion
from .server.lease_keeper import kept_lease

Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def _run_name(job: JobKind) -> str:
    """Such as `corpus.jsonl to map`. Prefect refuses some characters in a name."""
    given = flow_run.parameters
    source = given.get(job.source or "") or getattr(given.get("settings"), "model", "nothing")
    name = short_name(source if isinstance(source, list) else [source]).removesuffix(ENDING)
    return f"{name} to {Path(given['out']).name}".translate(str.maketrans("%&<>", "____"))


class _JobFlow(Flow[..., Any]):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        through_prefect = partial(self._on_server, *arguments, **named)
        return watched(through_prefect, partial(self._directly, *arguments, **named))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return super().validate_parameters(
            with_jobs_own(self.name, parameters) if is_watched() else parameters
        )

    def _directly(self, *arguments: Any, **named: Any) -> Any:
        given = inspect.signature(self.fn).bind(*arguments, **named).arguments
        return self.fn(**self.validate_parameters(given))

    def _on_server(self, *arguments: Any, **named: Any) -> Any:
        """A long list of paths passes the server as a file."""
        source = JOBS[self.name].source
        # Every flow with a source takes it first.
        paths = arguments[0] if arguments else named.get(source or "")
        if not (source and is_long(paths)):
            return super().__call__(*arguments, **named)
        with TemporaryDirectory(prefix="nearfield-") as folder:
            listed = shortened(paths, Path(folder))
            if arguments:
                return super().__call__(listed, *arguments[1:], **named)
            return super().__call__(**named | {source: listed})


@contextmanager
def _shown(job: JobKind, out: Path) -> Iterator[None]:
    context = FlowRunContext.get()
    if not (is_watched() and context and (run := context.flow_run) and run.state):
        with collecting_warnings():
            yield
        return
    log = flow_run_logger(run, context.flow)
    is_local = local_server_in_use()
    announce_run()
    with kept_lease(run.state.state_details.deployment_concurrency_lease_id):
        with (
            collecting_warnings(lambda text: tell_server(partial(log.warning, "%s", text))),
            linking_reports(job, out),
        ):
            yield
        if is_local:
            note_completion(str(run.id))


def _as_in_a_command() -> AbstractContextManager[None]:
    """A caller that has not imported PyTorch has set nothing, and some jobs never need it."""
    if "torch" not in sys.modules:
        return nullcontext()
    from ..core.compute.torch_defaults import torch_defaults

    return torch_defaults()


def job_flow(stages: Callable[Arguments, Outcome]) -> Flow[Arguments, Outcome]:
    """The function has the name of a job in `core/job/kinds.py`."""
    job = JOBS[stages.__name__.replace("_", "-")]

    @wraps(stages)
    def announced(*arguments: Arguments.args, **named: Arguments.kwargs) -> Outcome:
        given = inspect.signature(stages).bind(*arguments, **named)
        if job.source and isinstance(paths := given.arguments[job.source], list | str):
            names = [paths] if isinstance(paths, str) else paths
            if (listed := spelled_out(names)) != names:
                given.arguments[job.source] = listed
        with _shown(job, Path(given.arguments["out"])), _as_in_a_command():
            return with_warnings(stages(*given.args, **given.kwargs))

    return _JobFlow(
        recorded(announced),
        name=job.name,
        persist_result=False,
        flow_run_name=lambda: _run_name(job),
    )
