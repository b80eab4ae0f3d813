"""Texts to unit vectors, as `SentenceTransformer.encode` gives them, only faster."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ...storage.arrays import spans
from ...storage.errors import NearfieldError, warn_once
from ...storage.progress import Advance, unwatched
from ...storage.ragged import Ragged
from ...storage.warning_log import in_this_context
from ..compute.compiled import kernel
from ..compute.devices import attention_for_any_shape, download, in_order, worker_threads
from ..compute.slicing import take
from ..compute.triton_use import runs_device_code
from .forward import Batch, is_static
from .probing import Probe
from .prompts import prompt_for

# On a CPU, larger batches fall out of the cache.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 1 << 17}
_WINDOW_TEXTS = {"cpu": 1024, "cuda": 1 << 15}
_HALF_EXPONENT = 0x7C00


class Encoded(NamedTuple):
    vectors: np.ndarray
    truncated: np.ndarray  # for each text, whether the model read only a part


class _Step(NamedTuple):
    """A batch of a window of texts, or with no batch, the end of all windows of `encoded`."""

    texts: Ragged
    encoded: Encoded
    batch: Batch | None = None


class Encoder:
    def __init__(
        self,
        model: Any,
        prefix: str | None = None,
        unit: bool = True,
        task: str | None = None,
        fallback_prefix: str | None = None,
        exact: Any = None,
    ) -> None:
        """`exact` is the same model in float32, for one in half precision to be judged by."""
        self._unit = unit
        self._kind = "cuda" if model.device.type == "cuda" else "cpu"
        self.batch_tokens = _BATCH_TOKENS[self._kind]
        self._prompt = prompt_for(model, task, fallback_prefix) if prefix is None else prefix
        self._task = task  # a module may read less of a query than of a document
        probe = Probe(model, self._prompt, task, exact)
        self.model, self.dimensions = probe.model, probe.dimensions
        self.forward, self.cosine = probe.fastest_forward(self.batch_tokens)

    @property
    def operations_per_token(self) -> int:
        """Two for each weight that multiplies, which leaves out the embedding tables."""
        tables = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        modules = (module for module in self.model.modules() if not isinstance(module, tables))
        return 2 * sum(weight.numel() for m in modules for weight in m.parameters(recurse=False))

    @property
    def window(self) -> int:
        """How many tokens of a text are read, for a model that has cut one short."""
        first = self.model[0]
        if is_static(self.model):  # its own length is infinite, and its tokenizer cuts
            return first.tokenizer.truncation["max_length"]
        return getattr(first, f"{self._task}_length", None) or self.model.max_seq_length

    def encode(self, texts: list[str], advance: Advance = unwatched) -> np.ndarray:
        """A float16 row for each text, of length 1 if `unit`."""
        [encoded] = self.encode_each([Ragged.of_strings(texts)], advance)
        return encoded.vectors

    def encode_or_warn(self, parts: Iterable[Ragged], advance: Advance = unwatched) -> np.ndarray:
        """For callers that have no summary in which to count what was truncated."""
        encoded = list(self.encode_each(parts, advance))
        if any(part.truncated.any() for part in encoded):
            warn_once(f"The embedding model reads only {self.window:,} tokens of a longer text.")
        return np.concatenate([part.vectors for part in encoded])

    def encode_each(
        self, parts: Iterable[Ragged], advance: Advance
    ) -> Generator[Encoded, None, None]:
        """The vectors of each part. The next parts are under way while the caller has one."""
        cores, device = torch.get_num_threads(), self.model.device
        with attention_for_any_shape(device), worker_threads() as pool, worker_threads(1) as one:
            runner = one if runs_device_code(device) else pool
            windows = in_order(pool, lambda work: work(), self._tokenizing(parts), cores)
            steps = (step for window in windows for step in window)
            start = in_this_context(self._start)
            for step, arrived in in_order(runner, start, steps, 8 * cores):
                if step.batch is None or arrived is None:
                    yield step.encoded
                else:
                    _store(arrived(), step.batch.rows, step.encoded.vectors)
                    step.encoded.truncated[step.batch.rows] = step.batch.truncated
                    advance(len(step.batch.rows))

    def _tokenizing(self, parts: Iterable[Ragged]) -> Iterator[Callable[[], list[_Step]]]:
        for texts in parts:
            vectors = np.zeros((len(texts), self.dimensions), np.float16)
            whole = Encoded(vectors, np.zeros(len(texts), bool))
            for window in spans(len(texts), _WINDOW_TEXTS[self._kind]):
                yield partial(self._steps, texts.part(window), Encoded(*(a[window] for a in whole)))
            yield partial(list, [_Step(texts, whole)])

    def _steps(self, texts: Ragged, encoded: Encoded) -> list[_Step]:
        return [_Step(texts, encoded, b) for b in self.forward.batches(texts, self.batch_tokens)]

    def _start(self, step: _Step) -> tuple[_Step, Callable[[], np.ndarray] | None]:
        return step, step.batch and download(self._run(step.texts, step.batch))

    @torch.inference_mode()
    def _run(self, texts: Ragged, batch: Batch) -> torch.Tensor:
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
                warn_once(f"Out of memory: going on with {self.batch_tokens:,} tokens a batch.")
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        return self._run_in_parts(take(texts, batch.rows))

    def _run_in_parts(self, texts: Ragged) -> torch.Tensor:
        shape = (len(texts), self.dimensions)
        vectors = torch.zeros(shape, dtype=torch.float16, device=self.model.device)
        for batch in self.forward.batches(texts, self.batch_tokens):
            vectors[batch.rows] = self._run(texts, batch)
        return vectors


def _store(vectors: np.ndarray, rows: np.ndarray, stored: np.ndarray) -> None:
    bits = np.ascontiguousarray(vectors).view(np.uint16)
    if not _copy_finite(bits, rows, stored.view(np.uint16)):
        raise NearfieldError("The model gave NaN or infinity. Try --precision bfloat16 or float32.")


@kernel
def _copy_finite(bits: np.ndarray, rows: np.ndarray, stored: np.ndarray) -> bool:
    """In one pass, and by the bits, since float16 arithmetic is slow."""
    highest = np.uint16(0)
    for number in range(len(rows)):
        source, target = bits[number], stored[rows[number]]
        for place in range(len(source)):
            target[place] = source[place]
            highest = max(highest, np.uint16(source[place] & _HALF_EXPONENT))
    return highest != _HALF_EXPONENT
