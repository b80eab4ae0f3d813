"""A stage's progress in the Prefect UI."""

import threading
from contextlib import suppress
from contextvars import copy_context
from typing import Any, cast

from prefect.artifacts import create_progress_artifact, update_progress_artifact

_UPDATE_SECONDS = 5


class ProgressArtifact:
    """Sent from a thread, so that a slow or absent server never holds up the work."""

    def __init__(self, description: str, total: float) -> None:
        self._description, self._total, self._done = description, total, 0.0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=copy_context().run, args=[self._send], daemon=True)
        self._thread.start()

    def advance(self, amount: float) -> None:
        self._done += amount

    def end(self, finished: bool) -> None:
        self._done = self._total if finished else self._done
        self._ended.set()
        self._thread.join(1)

    def _send(self) -> None:
        artifact, ended = None, False
        while not ended:
            ended = self._ended.wait(_UPDATE_SECONDS if artifact else 1)
            percent = round(min(100 * float(self._done) / self._total, 100), 1)
            with suppress(Exception):  # whatever the client raises, the next update tries again
                if artifact:
                    update_progress_artifact(cast(Any, artifact), percent)
                else:
                    artifact = create_progress_artifact(percent, description=self._description)
