"""Requests that find SQLite busy are tried again, since the UI would only show the 503.

A transaction that has read cannot start to write once another has, however long SQLite may wait.
It is rolled back whole, and Prefect answers 503 so that its Python client repeats it.
"""

import asyncio
import random
import time
from typing import Any

_PATIENCE_SECONDS = 45
_LONGEST_PAUSE = 0.5


def patient(app: Any) -> Any:
    async def answer(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Any] = []
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.02
        while await _is_busy(
            app, dict(scope), received, receive, send, time.monotonic() < deadline
        ):
            await asyncio.sleep(random.uniform(0, pause := min(2 * pause, _LONGEST_PAUSE)))

    return answer


async def _is_busy(
    app: Any, scope: Any, received: list[Any], receive: Any, send: Any, may_repeat: bool
) -> bool:
    """If so, nothing was sent. `received` keeps the request's body for the next try."""
    replay, is_busy = list(received), False

    async def read() -> Any:
        if replay:
            return replay.pop(0)
        received.append(await receive())
        return received[-1]

    async def write(message: Any) -> None:
        nonlocal is_busy
        is_busy = is_busy or (may_repeat and message.get("status") == 503)
        if not is_busy:
            await send(message)

    try:
        await app(scope, read, write)
    except Exception:  # Starlette raises it again after answering
        if not is_busy:
            raise
    return is_busy
