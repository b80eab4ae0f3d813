"""The flows' own code with Prefect's bookkeeping taken out, which costs over a second a run."""

import logging
from contextlib import nullcontext


def replacements():
    from prefect import Task

    from nearfield import flows
    from nearfield.flows import retrieval
    from nearfield.tasks import progress
    from nearfield.tasks import retrieval as tasks

    return [
        *((tasks, name, task.fn) for name, task in vars(tasks).items() if isinstance(task, Task)),
        *((flows, name, getattr(retrieval, name).fn) for name in ("knn", "index", "neighbors")),
        (flows, "prefect_server", nullcontext),
        (retrieval, "announce_run", lambda: None),
        (tasks, "create_markdown_artifact", lambda *arguments, **options: None),
        (progress, "get_run_logger", lambda: logging.getLogger("tests")),
    ]
