"""The artifact that leads from a run in the UI to its reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID, uuid5

from prefect.runtime import flow_run

from ..core.job.kinds import JobKind
from ..core.job.output_folder import REPORT
from ..tasks.artifacts import create_artifact
from ..tasks.watching import tell_server
from .server.connection import local_server_in_use
from .server.server_reports import keep_report

_STEPS = "model", "map", "contamination", "mmlu"  # the folders of a job that chains others


@contextmanager
def linking_reports(job: JobKind, out: Path) -> Iterator[None]:
    """Those that the run writes, even if it then fails, as one below its least accuracy does."""
    out = out.expanduser().absolute()
    titles = {out / name / REPORT: f"report of {name}" for name in _STEPS}
    titles = {out / REPORT: "report"} if job.record else titles
    before, has_finished = {path: _version(path) for path in titles}, False
    try:
        yield
        has_finished = True
    finally:
        is_current = has_finished and job.record
        written = {
            path: title
            for path, title in titles.items()
            if (version := _version(path)) and (is_current or version != before[path])
        }
        if written:
            tell_server(lambda: _link(written))


def _version(path: Path) -> tuple[int, int] | None:
    try:
        return (found := path.stat()).st_ino, found.st_mtime_ns
    except OSError:
        return None


def _link(titles: dict[Path, str]) -> None:
    run, lines = UUID(flow_run.id), []
    for path, title in titles.items():
        if local_server_in_use():
            link = keep_report(run if title == "report" else uuid5(run, title), path)
            lines.append(f"[Open the {title}]({link})")
        else:
            lines.append(f"The {title} is the file `{path}`.")
    create_artifact("markdown", "\n\n".join(lines), "Run report", "report")
