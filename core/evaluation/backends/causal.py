"""Causal models: the prompts' common prefix is computed once, and logits only where read."""

import copy
import inspect
import threading
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from ....storage.errors import warn_once
from ....storage.progress import unwatched
from .batching import Logits, Network, Tokens

_PROBES = [[5, 6, 7, 8, 9, 10, 11], [5, 6, 7, 8, 12]]


class CausalNetwork(Network):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._batch = threading.local()
        if (head := model.get_output_embeddings()) is not None:
            head.register_forward_pre_hook(self._only_places_read)
        renamed = "cache" in inspect.signature(model.forward).parameters  # in transformers 5
        self._cache_name = "cache" if renamed else "past_key_values"
        self.shares_prefix = False
        self._try_sharing()

    def _prepare(self, prompts: list[Tokens], tails: list[Tokens]) -> tuple[int, Logits]:
        shared = common_length(prompts) if self.shares_prefix and prompts[1:] else 0
        shared = min(shared, min(map(len, prompts)) - 1)
        prefix = self._forward([prompts[0][:shared]], 1, None, True)[1] if shared else None

        def logits(rows: list[int]) -> torch.Tensor:
            cache = copy.deepcopy(prefix)
            if cache is not None and rows[1:]:
                cache.batch_repeat_interleave(len(rows))
            rests = [prompts[row][shared:] + tails[row] for row in rows]
            return self._forward(rests, len(tails[0]) + 1, cache, cache is not None)[0]

        return shared, logits

    @torch.inference_mode()
    def _forward(
        self, sequences: list[Tokens], read: int, cache: Any, use_cache: bool
    ) -> tuple[torch.Tensor, Any]:
        """Padding comes last, where no token that is read can see it, so it needs no mask."""
        ends = torch.tensor([len(tokens) for tokens in sequences])
        self._batch.places = ends[:, None] + torch.arange(-read, 0)
        given = {} if cache is None else {self._cache_name: cache}
        output = self.model(self._padded(sequences), use_cache=use_cache, **given)
        return self._selected(output.logits), getattr(output, self._cache_name, None)

    def _only_places_read(self, head: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """A hook, so that whatever a model does to its logits afterwards still happens."""
        return self._selected(inputs[0]), *inputs[1:]

    def _selected(self, values: torch.Tensor) -> torch.Tensor:
        """Selects once for each batch: before the head if the model calls one, else after."""
        places = vars(self._batch).pop("places", None)
        if places is None:
            return values
        return values[torch.arange(len(places))[:, None], places]

    def _try_sharing(self) -> None:
        """Share only if that reproduces this model's own answers; a recurrent one may not."""

        def probe() -> np.ndarray:
            return self.read(_PROBES, [[], []], list(range(32)), unwatched).logprobs

        expected = probe()
        self.shares_prefix = True
        try:
            tolerance = 1e-2 if self.model.dtype == torch.float32 else 1.0
            self.shares_prefix = np.allclose(probe(), expected, atol=tolerance)
        except (AttributeError, TypeError, ValueError, RuntimeError, IndexError):
            self.shares_prefix = False
        if not self.shares_prefix:
            warn_once("This model's cache cannot be shared, so each prompt is run whole.")


def common_length(sequences: list[Tokens]) -> int:
    pairs = zip(min(sequences), max(sequences), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
