"""Choosing the fastest path that reproduces a model's own answers in float32."""

import logging
from contextlib import suppress
from typing import Any

import torch
from torch.nn import functional

from ....storage.errors import InputError, first_line
from ....storage.ragged import Ragged
from ...devices import attention_for_any_shape
from ...triton_use import earned
from .forward import Forward, ModuleForward, StaticForward, is_static
from .packed.packed_bert import PackedBert, is_bert
from .packed.packed_rotary import PackedRotary
from .packed.packing import Packed
from .packed.rotary_network import is_rotary
from .tasks import routed

LEAST_COSINE = 0.999  # in half precision
_LEAST_IN_FLOAT32 = 0.99999
_PROBES = [" Mixed CASE, façade and 漢字.\n", "short", "", "one more line of words, " * 12]
_MISFITS = ArithmeticError, AttributeError, KeyError, TypeError, ValueError, RuntimeError

_logger = logging.getLogger(__name__)


class Probe:
    """`exact` is the same model in float32, if `model` is not."""

    def __init__(self, model: Any, prompt: str | None, task: str | None, exact: Any = None) -> None:
        self._prompt, self._task = prompt, task
        try:
            self.model = routed(model, task)
            reference = self.model if exact is None else routed(exact, task)
            # In twos, so that little is spent on padding.
            asked = {"prompt": prompt, "task": task, "batch_size": 2, "convert_to_tensor": True}
            self._expected = reference.encode(_PROBES, **asked).float().cpu()
        except Exception as error:
            raise InputError(f"The --model cannot embed text: {first_line(error)}") from error
        self.dimensions: int = self._expected.shape[1]
        self._is_own_reference = exact is None

    def fastest_forward(self, batch_tokens: int) -> tuple[Forward, float]:
        """With its lowest cosine. If no path passes, that is the model's own modules."""
        try:
            if (fast := self._fast_forward(batch_tokens)) is not None:
                chosen = self._passed(fast, batch_tokens)
                if not isinstance(fast, Packed):
                    return chosen
                device = self.model.device
                fused = earned(
                    "embedding", device, lambda: self._passed(fast.fused(), batch_tokens)
                )
                return fused or chosen
        except _MISFITS:
            _logger.debug("The fast path does not fit this model.", exc_info=True)
        own = ModuleForward(self.model, self._prompt, self._task)
        if self._is_own_reference:
            return own, 1
        with suppress(NotImplementedError):  # some operations exist only in float32
            return own, self._lowest_cosine(own, batch_tokens)
        return own, 0

    def _fast_forward(self, batch_tokens: int) -> Forward | None:
        if is_static(self.model):
            return StaticForward(self.model, self._prompt)
        if is_bert(self.model):
            return PackedBert(self.model, self._prompt, batch_tokens, self._task)
        if is_rotary(self.model):
            return PackedRotary(self.model, self._prompt, self._task)
        return None

    def _passed(self, forward: Forward, batch_tokens: int) -> tuple[Forward, float]:
        cosine = self._lowest_cosine(forward, batch_tokens)
        if cosine < (_LEAST_IN_FLOAT32 if self.model.dtype == torch.float32 else LEAST_COSINE):
            raise ArithmeticError(f"a vector has the cosine {cosine:.5f} with the model's")
        return forward, cosine

    def _lowest_cosine(self, forward: Forward, batch_tokens: int) -> float:
        """Zero for NaN or infinity."""
        expected, found = self._expected, torch.zeros_like(self._expected)
        with torch.inference_mode(), attention_for_any_shape(self.model.device):
            for batch in forward.batches(Ragged.of_strings(_PROBES), batch_tokens):
                found[batch.rows] = forward.run(batch)[:, : self.dimensions].float().cpu()
        cosines = functional.cosine_similarity(found, expected).nan_to_num(0)
        # A text with no tokens has no vector, whatever the model makes of its padding.
        has_none = ~expected.any(dim=1) | torch.tensor([not text for text in _PROBES])
        return cosines.masked_fill(has_none & ~found.any(dim=1), 1).min().item()
