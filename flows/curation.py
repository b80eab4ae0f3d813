"""The flow of every job that writes a corpus again: a pipeline of one step."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..core.curation.pipeline import (
    prepare_pipeline,
    publish_pipeline,
    read_documents,
    write_decided,
)
from ..core.curation.step import Tools
from ..core.curation.summary import CurationSummary
from ..core.job.kinds import JOBS, JobKind
from ..tasks.machine import on_this_machine
from .document_maps import map_documents, ready_to_map
from .job_flow import entry_points, job_flow
from .running import running

_PARAMETERS = """

    Args:
        inputs: The corpus's files, folders or globs.
        out: The output folder: new, empty, or from an earlier run.
        settings: """


def run_pipeline(kind: JobKind, inputs: list[str], out: Path, settings: Any) -> CurationSummary:
    with running(kind.name, out, settings or kind.load_settings()()) as run:
        root, settings, crew, timed = run.root, run.settings, run.crew, run.timed
        job, pipeline = crew.here("check", prepare_pipeline, root, settings, kind, inputs)
        if pipeline.needs.a_map:
            job = crew.here("check-model", ready_to_map, job, settings)
        with run.workers(job := on_this_machine(job, settings)):
            with timed("read"):
                corpus = read_documents(job, pipeline, crew)
            tools = Tools(job, crew, timed, partial(map_documents, run))
            decision = pipeline.step.decide(corpus, tools)
            with timed("write"):
                output = write_decided(job, pipeline, corpus, decision, crew)
        return run.publish(publish_pipeline, job, pipeline, corpus, decision, output)


@cache
def _run_of(kind: JobKind) -> Callable[..., CurationSummary]:
    """With the name, the signature and the docstring from which its form is made."""
    step = kind.load_step()

    def stages(inputs: list[str], out: Path, settings: Any = None) -> CurationSummary:
        return run_pipeline(kind, inputs, out, settings)

    stages.__name__ = stages.__qualname__ = f"run_{kind.function}"
    stages.__doc__ = f"{step.__doc__}{_PARAMETERS}{step.Settings.__doc__}\n"
    if step.Settings.are_all_optional():
        stages.__annotations__ |= {"settings": step.Settings | None, "return": step.Summary}
    else:
        stages.__annotations__ |= {"settings": step.Settings, "return": step.Summary}
        stages.__defaults__ = None
    return job_flow(stages)


def __getattr__(name: str) -> Any:
    for kind in (job for job in JOBS.values() if job.step and name == f"run_{job.function}"):
        return _run_of(kind)
    return entry_points(__name__)(name)
