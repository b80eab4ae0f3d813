"""Choosing the fastest path that reproduces a model's own answers."""

import logging
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from ....storage.errors import InputError, first_line
from ....storage.ragged import Ragged
from ...devices import attention_for_any_shape
from ...triton_use import earned
from .forward import Forward, ModuleForward, StaticForward, is_static
from .packed.packed_bert import PackedBert, can_pack
from .tasks import routed

_PROBES = [" Mixed CASE, façade and 漢字.\n", "short", "", "one more line of words, " * 12]

_logger = logging.getLogger(__name__)


class Probe:
    def __init__(self, model: Any, prompt: str | None, task: str | None) -> None:
        self._prompt, self._task = prompt, task
        try:
            self.model = model = routed(model, task)
            expected = model.encode(_PROBES, prompt=prompt, convert_to_tensor=True, task=task)
        except Exception as error:
            raise InputError(f"The --model cannot embed text: {first_line(error)}") from error
        self._expected = expected.float().cpu()
        self.dimensions: int = expected.shape[1]

    def fastest_forward(self, batch_tokens: int) -> Forward:
        model, prompt, task = self.model, self._prompt, self._task
        forward: Forward = ModuleForward(model, prompt, task)
        try:
            if is_static(model):
                forward = self._passed(StaticForward(model, prompt), batch_tokens)
            elif can_pack(model):
                forward = self._passed(PackedBert(model, prompt, batch_tokens, task), batch_tokens)
        except (ArithmeticError, AttributeError, KeyError, TypeError, RuntimeError):
            _logger.debug("The packed path does not fit this model.", exc_info=True)

        def fuse(packed: PackedBert) -> Forward:
            from .packed.fused_bert import FusedBert

            return self._passed(FusedBert(packed), batch_tokens)

        if isinstance(forward, PackedBert):
            return earned("embedding", model.device, partial(fuse, forward)) or forward
        return forward

    def _passed(self, forward: Forward, batch_tokens: int) -> Forward:
        expected, found = self._expected, torch.zeros_like(self._expected)
        with torch.inference_mode(), attention_for_any_shape(self.model.device):
            for batch in forward.batches(Ragged.of_strings(_PROBES), batch_tokens):
                found[batch.rows] = forward.run(batch)[:, : self.dimensions].float().cpu()
        cosines = functional.cosine_similarity(found, expected)
        cosines[~found.any(dim=1) & ~expected.any(dim=1)] = 1  # a text with no tokens
        if not cosines.min() >= (0.99999 if self.model.dtype == torch.float32 else 0.999):
            raise ArithmeticError(f"a vector has the cosine {cosines.min():.5f} with the model's")
        return forward
