"""One encoder for each of several devices, each in a process of its own."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import torch

from ...storage.arrays import spans
from ...storage.errors import NearfieldError, first_line
from ..retrieval.embed.embedding import load_encoder
from ..retrieval.job import Embedding


class Encode(Protocol):
    def __call__(self, texts: list[str], /) -> np.ndarray: ...


@contextmanager
def encoder_pool(
    embedding: Embedding, devices: Sequence[str], unit: bool, most_texts: int
) -> Iterator[Encode]:
    """No model is loaded, and no process started, before there is a text to encode."""
    encoders = [
        partial(_encode, replace(embedding, device=device), unit, most_texts) for device in devices
    ]
    if len(devices) == 1:
        yield encoders[0]
        return
    start = partial(_start_worker, max(torch.get_num_threads() // len(devices), 1))
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, context, start)) for _ in devices]

        def encode(texts: list[str]) -> np.ndarray:
            parts = spans(len(texts), -(-len(texts) // len(pools)))
            try:
                shares = zip(pools, encoders, parts, strict=False)
                futures = [pool.submit(work, texts[part]) for pool, work, part in shares]
                return np.concatenate([future.result() for future in futures])
            except BrokenProcessPool as error:
                raise NearfieldError(
                    "An encoder's process died, perhaps for lack of memory. Nothing was written."
                ) from error

        yield encode


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _encode(embedding: Embedding, unit: bool, most_texts: int, texts: list[str]) -> np.ndarray:
    encoder = load_encoder(embedding, unit)
    try:
        return np.concatenate([encoder.encode(texts[n]) for n in spans(len(texts), most_texts)])
    except (RuntimeError, IndexError, ValueError) as error:
        raise NearfieldError(
            f"The encoder on {embedding.device} failed: {first_line(error)}"
        ) from error
