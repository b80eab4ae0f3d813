"""One encoder for each of several devices, each in a process of its own."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ...storage.arrays import spans
from ...storage.errors import NearfieldError, first_line
from ...storage.progress import unwatched
from ...storage.ragged import Ragged
from ..retrieval.embed.embedding import load_encoder
from ..retrieval.job import Embedding

Encode = Callable[[Ragged], np.ndarray]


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

        def encode(texts: Ragged) -> np.ndarray:
            parts = spans(len(texts), -(-len(texts) // len(pools)))
            try:
                shares = zip(pools, encoders, parts, strict=False)
                futures = [pool.submit(work, texts.part(part)) for pool, work, part in shares]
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


def _encode(embedding: Embedding, unit: bool, most_texts: int, texts: Ragged) -> np.ndarray:
    encoder = load_encoder(embedding, unit)
    try:
        parts = map(texts.part, spans(len(texts), most_texts))
        return np.concatenate(list(encoder.encode_each(parts, unwatched)))
    except (RuntimeError, IndexError, ValueError) as error:
        raise NearfieldError(
            f"The encoder on {embedding.device} failed: {first_line(error)}"
        ) from error
