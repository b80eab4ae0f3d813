"""Running token sequences through a language model in batches of like length."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ....storage.errors import NearfieldError, warn_once
from ....storage.progress import Advance
from ....storage.warning_log import in_this_context
from ...compute.devices import attention_for_any_shape, worker_threads

Tokens = list[int]
Logits = Callable[[list[int]], torch.Tensor]  # rows -> (rows, places read, vocabulary)

# On a CPU, larger batches fall out of the cache.
_BATCH_TOKENS = {"cpu": 512, "cuda": 1 << 14}
# Each row also holds its own copy of the shared prefix's keys and values.
_HELD_PER_COMPUTED = 8


class NetworkOutput(NamedTuple):
    """The model's view after a prompt, and after each token of the tail that follows it."""

    logprobs: np.ndarray  # (prompts, 1 + tail, watched tokens)
    likeliest: np.ndarray  # (prompts,), at the last place


class Network(ABC):
    def __init__(self, model: Any) -> None:
        self.model = model
        self._on_cpu = model.device.type == "cpu"
        self.batch_tokens = _BATCH_TOKENS["cpu" if self._on_cpu else "cuda"]

    def read(
        self, prompts: list[Tokens], tails: list[Tokens], watched: Tokens, advance: Advance
    ) -> NetworkOutput:
        """The tails are all of one length."""
        logprobs = np.zeros((len(prompts), len(tails[0]) + 1, len(watched)), np.float32)
        likeliest = np.zeros(len(prompts), np.int64)

        @torch.inference_mode()
        def run(rows: list[int]) -> None:
            scores = logits(rows).float().log_softmax(-1)
            if scores.isnan().any():
                raise NearfieldError("The model gave NaN. Try --dtype bfloat16 or float32.")
            logprobs[rows] = scores[..., watched].cpu().numpy()
            likeliest[rows] = scores[:, -1].argmax(-1).cpu().numpy()

        with _naming_lack_of_memory(), attention_for_any_shape(self.model.device):
            shared, logits = self._prepare(prompts, tails)
            batches = self._batches([len(prompt) for prompt in prompts], shared)
            in_parts = in_this_context(partial(self._in_parts, run))
            with worker_threads(None if self._on_cpu else 1) as pool:
                for count in pool.map(in_parts, batches):
                    advance(count)
        return NetworkOutput(logprobs, likeliest)

    @abstractmethod
    def _prepare(self, prompts: list[Tokens], tails: list[Tokens]) -> tuple[int, Logits]:
        """Do what the prompts share. Returns how many tokens that was, and what does the rest."""

    def _batches(self, lengths: list[int], shared: int) -> list[list[int]]:
        rows = sorted(range(len(lengths)), key=lambda row: -lengths[row])
        batches = []
        while rows:
            longest = lengths[rows[0]]
            by_work = self.batch_tokens // max(longest - shared, 1)
            count = max(min(by_work, _HELD_PER_COMPUTED * self.batch_tokens // longest), 1)
            batches.append(rows[:count])
            rows = rows[count:]
        return batches

    def _in_parts(self, run: Callable[[list[int]], None], rows: list[int]) -> int:
        try:
            run(rows)
            return len(rows)
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise
            warn_once("Out of memory: going on with smaller batches of prompts.")
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        middle = len(rows) // 2
        return self._in_parts(run, rows[:middle]) + self._in_parts(run, rows[middle:])

    def _padded(self, sequences: Sequence[Tokens]) -> torch.Tensor:
        width = max(map(len, sequences))
        rows = [tokens + tokens[-1:] * (width - len(tokens)) for tokens in sequences]
        return torch.tensor(rows, device=self.model.device)


@contextmanager
def _naming_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise NearfieldError(
            "The device has too little memory for a single prompt. "
            "Try --dtype bfloat16, --device-map auto or a lower --max-input-length."
        ) from error
