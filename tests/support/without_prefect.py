"""The flows' own code with Prefect's bookkeeping taken out, which costs over a second a run."""

import logging
from contextlib import nullcontext
from importlib import import_module


def replacements():
    from prefect import Flow, Task

    from nearfield import flows
    from nearfield.tasks import progress, progress_artifact, step

    yield flows, "prefect_server", lambda while_starting=None: nullcontext()
    yield step, "create_markdown_artifact", lambda *arguments, **options: None
    yield progress_artifact, "create_progress_artifact", lambda *arguments, **options: None
    yield progress, "get_run_logger", lambda: logging.getLogger("tests")
    for job in ("retrieval", "speech", "evaluation", "checkpoints"):
        own, tasks = (import_module(f"nearfield.{layer}.{job}") for layer in ("flows", "tasks"))
        yield own, "announce_run", lambda: None
        yield from [
            (tasks, n, task.fn) for n, task in vars(tasks).items() if isinstance(task, Task)
        ]
        yield from [(flows, n, flow.fn) for n, flow in vars(own).items() if isinstance(flow, Flow)]
