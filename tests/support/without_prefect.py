"""The flows' own code with Prefect's bookkeeping taken out, which costs over a second a run."""

import logging
from contextlib import nullcontext
from importlib import import_module


def replacements():
    from prefect import Flow, Task

    from nearfield import flows
    from nearfield.core.jobs import JOBS
    from nearfield.tasks import crew, progress, step

    yield flows, "prefect_server", lambda while_starting=None: nullcontext()
    yield crew, "as_task", lambda name, title, work: work()
    yield step, "create_markdown_artifact", lambda *arguments, **options: None
    yield progress, "create_progress_artifact", lambda *arguments, **options: None
    yield progress, "get_run_logger", lambda: logging.getLogger("tests")
    for job in JOBS.values():
        if isinstance(flow := job.load_flow(), Flow):
            yield flows, job.function, flow.fn
    for module in {job.module for job in JOBS.values()}:
        own = import_module(f"nearfield.flows.{module}")
        if "unvisited" in vars(own):
            yield own, "unvisited", lambda argument: argument
        tasks = vars(own).get("tasks")
        for name, task in vars(tasks).items() if tasks else ():
            if isinstance(task, Task):
                yield tasks, name, task.fn
        yield from [(own, n, flow.fn) for n, flow in vars(own).items() if isinstance(flow, Flow)]
