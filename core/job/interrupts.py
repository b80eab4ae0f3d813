"""Ctrl-C that arrives in the work, and not inside the libraries that start and end it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class _State:
    presses = 0
    is_held = False


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _press(number: int, frame: Any) -> None:
    _State.presses += 1
    if not _State.is_held or _State.presses > 1:  # a second one does not wait
        raise KeyboardInterrupt


@contextmanager
def handled() -> Iterator[None]:
    """A library may swallow a `KeyboardInterrupt` or turn it into another error. It stays one."""
    if not _on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    report = sys.unraisablehook
    sys.unraisablehook = lambda error: None if _State.presses else report(error)
    signal.signal(signal.SIGINT, _press)
    try:
        yield
    except Exception as error:
        if _State.presses:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook, _State.presses, _State.is_held = report, 0, False


def held_back() -> AbstractContextManager[None]:
    """Until the block ends, or one inside it lets it through."""
    return _holding(True)


def let_through() -> AbstractContextManager[None]:
    return _holding(False)


@contextmanager
def _holding(is_held: bool) -> Iterator[None]:
    if not _on_main_thread():
        yield
        return
    before = _State.is_held
    try:
        _State.is_held = is_held
        _raise_if_due()
        yield
    finally:
        _State.is_held = before
    _raise_if_due()


def _raise_if_due() -> None:
    if _State.presses and not _State.is_held:
        raise KeyboardInterrupt


@contextmanager
def kept_from_children() -> Iterator[None]:
    """A terminal signals the whole group. Threads and processes started here never get it."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # whose start would unblock it
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
