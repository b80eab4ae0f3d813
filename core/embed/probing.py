"""Choosing the fastest path that reproduces a model's own answers in float32."""

import logging
from typing import Any

import torch

from ...storage.errors import InputError, first_line
from ...storage.ragged import Ragged
from ..compute.devices import attention_for_any_shape
from ..compute.triton_use import earned
from .forward import Forward, ModuleForward, StaticForward, is_static
from .packed.packed_bert import PackedBert, is_bert
from .packed.packed_rotary import PackedRotary
from .packed.packing import Packed
from .packed.rotary_network import is_rotary
from .precision import LEAST_COSINE, PROBES, lowest_cosine, probe_vectors
from .prompts import routed

_LEAST_IN_FLOAT32 = 0.99999
_MISFITS = ArithmeticError, AttributeError, KeyError, TypeError, ValueError, RuntimeError

_logger = logging.getLogger(__name__)


class Probe:
    """`exact` is the same model in float32, if `model` is not."""

    def __init__(self, model: Any, prompt: str | None, task: str | None, exact: Any = None) -> None:
        self._prompt, self._task = prompt, task
        try:
            self.model = routed(model, task)
            reference = self.model if exact is None else routed(exact, task)
        except Exception as error:
            raise InputError(f"The --model cannot embed text: {first_line(error)}") from error
        self._expected = probe_vectors(reference, prompt, task)
        self.dimensions: int = self._expected.shape[1]
        self._is_own_reference = exact is None

    def fastest_forward(self, batch_tokens: int) -> tuple[Forward, float]:
        """With its lowest cosine. If no path passes, that is the model's own modules."""
        try:
            if (fast := self._fast_forward(batch_tokens)) is not None:
                plain = self._passed(fast, batch_tokens)
                return (isinstance(fast, Packed) and self._fused(fast, batch_tokens)) or plain
        except _MISFITS:
            _logger.debug("The fast path does not fit this model.", exc_info=True)
        own = ModuleForward(self.model, self._prompt, self._task)
        if self._is_own_reference:
            return own, 1
        try:
            return own, self._lowest_cosine(own, batch_tokens)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:  # some code works only in float32
            _logger.debug("The model fails in this precision.", exc_info=True)
            return own, 0

    def _fast_forward(self, batch_tokens: int) -> Forward | None:
        if is_static(self.model):
            return StaticForward(self.model, self._prompt)
        if is_bert(self.model):
            return PackedBert(self.model, self._prompt, batch_tokens, self._task)
        if is_rotary(self.model):
            return PackedRotary(self.model, self._prompt, self._task)
        return None

    def _fused(self, packed: Packed, batch_tokens: int) -> tuple[Forward, float] | None:
        device = self.model.device
        return earned("embedding", device, lambda: self._passed(fused(packed), batch_tokens))

    def _passed(self, forward: Forward, batch_tokens: int) -> tuple[Forward, float]:
        cosine = self._lowest_cosine(forward, batch_tokens)
        if cosine < (_LEAST_IN_FLOAT32 if self.model.dtype == torch.float32 else LEAST_COSINE):
            raise ArithmeticError(f"a vector has the cosine {cosine:.5f} with the model's")
        return forward, cosine

    def _lowest_cosine(self, forward: Forward, batch_tokens: int) -> float:
        found = torch.zeros_like(self._expected)
        with torch.inference_mode(), attention_for_any_shape(self.model.device):
            for batch in forward.batches(Ragged.of_strings(PROBES), batch_tokens):
                found[batch.rows] = forward.run(batch)[:, : self.dimensions].float().cpu()
        return lowest_cosine(found, self._expected)


def fused(packed: Packed) -> Forward:
    """The same network on Triton's kernels."""
    from .packed.fused_bert import FusedBert
    from .packed.fused_rotary import FusedRotary

    if isinstance(packed, PackedBert):
        return FusedBert(packed)
    assert isinstance(packed, PackedRotary)
    return FusedRotary(packed)
