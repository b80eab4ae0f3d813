"""Every flow as under `--no-server`, since Prefect's bookkeeping costs over a second a run."""

from contextlib import nullcontext
from contextvars import ContextVar


def replacements():
    from nearfield import flows
    from nearfield.tasks import watching

    yield flows, "prefect_server", lambda while_starting=None: nullcontext()
    yield watching, "_without_server", ContextVar("without_server", default=True)
