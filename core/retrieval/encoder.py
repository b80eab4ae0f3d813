"""Texts to unit vectors, as `SentenceTransformer.encode` gives them, only faster."""

import logging
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ...storage.arrays import spans
from ...storage.errors import InputError, NearfieldError, first_line
from ...storage.progress import Advance, unwatched
from ..devices import attention_for_any_shape, worker_threads
from .forward import Batch, Forward, ModuleForward
from .packed_bert import PackedBert, can_pack

# On a CPU, larger batches fall out of the cache.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 1 << 16}
_WINDOW_TEXTS = {"cpu": 1024, "cuda": 1 << 15}
_PROBES = [" Mixed CASE, façade and 漢字.\n", "short", "", "one more line of words, " * 12]

_logger = logging.getLogger(__name__)


def load_model(folder: Path, precision: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    try:
        model = SentenceTransformer(str(folder), device=device, local_files_only=True)
    except Exception as error:  # each kind of broken file raises its own type
        raise InputError(f"Cannot load --model {folder}: {first_line(error)}") from error
    return model.to(getattr(torch, precision)).eval()


class Encoder:
    def __init__(self, model: Any, prefix: str | None = None, unit: bool = True) -> None:
        self.model = model
        self._unit = unit
        self._kind = "cuda" if model.device.type == "cuda" else "cpu"
        self.batch_tokens = _BATCH_TOKENS[self._kind]
        self._prompt = model.prompts.get(model.default_prompt_name) if prefix is None else prefix
        self._tokenizing = threading.Lock()
        try:
            expected = model.encode(_PROBES, prompt=self._prompt, convert_to_tensor=True)
        except Exception as error:
            raise InputError(f"The --model cannot embed text: {first_line(error)}") from error
        self.dimensions: int = expected.shape[1]
        self.forward: Forward = ModuleForward(model, self._prompt)
        if can_pack(model):
            self._try_packed(expected)

    @property
    def operations_per_token(self) -> int:
        """Two for each weight that multiplies, which leaves out the embedding tables."""
        tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        modules = (module for module in self.model.modules() if not isinstance(module, tables))
        return 2 * sum(weight.numel() for m in modules for weight in m.parameters(recurse=False))

    def encode(self, texts: list[str], advance: Advance = unwatched) -> np.ndarray:
        """A float16 row for each text, of length 1 if `unit`."""
        vectors = np.zeros((len(texts), self.dimensions), np.float16)

        def collect(window: slice, started: list[tuple[Batch, Future[torch.Tensor]]]) -> None:
            for batch, future in started:
                vectors[window][batch.rows] = future.result().cpu().numpy()
                advance(len(batch.rows))

        threads = 1 if self._kind == "cuda" else None
        with attention_for_any_shape(self.model.device), worker_threads(threads) as pool:
            previous = None
            # Each window is tokenised while the model works on the one before.
            for window in spans(len(texts), _WINDOW_TEXTS[self._kind]):
                part = texts[window]
                started = [(b, pool.submit(self._run, part, b)) for b in self._batches(part)]
                if previous:
                    collect(*previous)
                previous = window, started
            if previous:
                collect(*previous)
        if not np.isfinite(vectors).all():
            raise NearfieldError(
                "The model gave NaN or infinity. Try --precision bfloat16 or float32."
            )
        return vectors

    def _batches(self, texts: list[str]) -> list[Batch]:
        with self._tokenizing:
            return self.forward.batches(texts, self.batch_tokens)

    @torch.inference_mode()
    def _run(self, texts: list[str], batch: Batch) -> torch.Tensor:
        if batch.tokens <= self.batch_tokens or len(batch.rows) == 1:
            try:
                embeddings = self.forward.run(batch)[:, : self.dimensions]
                return (
                    functional.normalize(embeddings.float()) if self._unit else embeddings
                ).half()
            except torch.OutOfMemoryError as error:
                if len(batch.rows) == 1:
                    raise NearfieldError(
                        "The device has too little memory for a single chunk. "
                        "Free it, or choose a smaller --model or --chunk-size."
                    ) from error
                self.batch_tokens = min(self.batch_tokens, batch.tokens // 2)
                _logger.warning(
                    "Out of memory: going on with %d tokens a batch.", self.batch_tokens
                )
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        return self._run_in_parts([texts[row] for row in batch.rows])

    def _run_in_parts(self, texts: list[str]) -> torch.Tensor:
        shape = (len(texts), self.dimensions)
        vectors = torch.zeros(shape, dtype=torch.float16, device=self.model.device)
        for batch in self._batches(texts):
            vectors[batch.rows] = self._run(texts, batch)
        return vectors

    def _try_packed(self, expected: torch.Tensor) -> None:
        """Take the packed path only if it reproduces this model's own answers."""
        general = self.forward
        try:
            self.forward = PackedBert(self.model, self._prompt, self.batch_tokens)
            found = torch.from_numpy(self.encode(_PROBES)).float()
            cosines = functional.cosine_similarity(found, expected.float().cpu())
            if cosines.min() >= (0.99999 if self.model.dtype == torch.float32 else 0.999):
                return
        except (AttributeError, KeyError, TypeError, RuntimeError):
            _logger.debug("The packed path does not fit this model.", exc_info=True)
        self.forward = general
