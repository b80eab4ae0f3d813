"""The search and the encoder as plain calls, which write nothing and need no Prefect."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse

from ....storage.errors import InputError
from ....storage.progress import Advance, unwatched
from ....storage.ragged import Ragged
from ...compute.device_names import resolve_devices
from ...compute.devices import on_host
from ...compute.torch_defaults import torch_defaults
from ...compute.working_memory import DEFAULT_WORKING_MEMORY, within_device_memory
from ...embed.embedding import resolve_embedding
from ...embed.encoder import Encoder
from ...embed.loaded import load_encoder
from ...embed.scripts import check_scripts
from ...search.join import TopK
from ...search.limits import MAX_K
from .array_search import ArraySearch
from .given_vectors import as_matrix, is_on_device, numbered_groups


@dataclass(frozen=True, eq=False)
class Nearest:
    """What `nearest` found: arrays, or tensors on the device of a tensor that it was given."""

    ids: Any  # (queries, K) int64 rows of `vectors`, nearest first. A short row ends in -1.
    scores: Any  # (queries, K) float32 cosines, with -inf beside each -1
    recall: float  # 1 for exact search, and otherwise measured on a sample of the rows
    targets: int  # the rows of `vectors`
    has_queries: bool

    def to_sparse(self) -> sparse.csr_array:
        """A (queries, vectors) graph, whose entries are the cosines."""
        return sparse.csr_array(_csr(on_host(self.ids), on_host(self.scores)), self._shape)

    def to_sklearn(self) -> sparse.csr_matrix:
        """Cosine distances for `metric="precomputed"`, as `KNeighborsTransformer` gives them."""
        return sparse.csr_matrix(_csr(*self._distances()), self._shape)

    def to_umap(self) -> tuple[np.ndarray, np.ndarray]:
        """For UMAP's `precomputed_knn`, with `metric="cosine"` and `n_neighbors` up to K + 1."""
        if self.has_queries:
            raise InputError("UMAP takes the neighbours of vectors among themselves, not queries'.")
        return self._distances()

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.ids), self.targets

    def _distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Both libraries count a vector as its own first neighbour."""
        ids, distances = on_host(self.ids), np.maximum(1 - on_host(self.scores), 0)
        if self.has_queries:
            return ids, distances
        return np.column_stack([np.arange(len(ids)), ids]), np.pad(distances, ((0, 0), (1, 0)))


def _csr(ids: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    filled = ids >= 0
    return values[filled], ids[filled], np.r_[0, np.cumsum(filled.sum(axis=1))]


def nearest(
    vectors: Any,
    k: int,
    *,
    queries: Any = None,
    groups: Any = None,
    query_groups: Any = None,
    recall: float | None = None,
    device: str | torch.device | None = None,
) -> Nearest:
    """The K nearest `vectors` by cosine, for each of the `queries` or else for each other.

    Args:
        vectors: A (rows, dimensions) array, memory map or tensor.
        k: Neighbours for each row.
        queries: The same. Without them, no vector is its own neighbour.
        groups: A label for each vector. A row gets no neighbour with its own label.
        query_groups: The queries' labels.
        recall: The share of the true neighbours that is enough. Default: exact search.
        device: cpu or cuda:N. Default: that of a tensor on a GPU, else the first GPU, else cpu.
    """
    _check_numbers(k, recall)
    named = {"vectors": vectors} | ({} if queries is None else {"queries": queries})
    matrices = {name: as_matrix(given, name) for name, given in named.items()}
    where, memory = _device_for(list(matrices.values()), device), DEFAULT_WORKING_MEMORY
    labels = _groups(matrices, groups, query_groups)

    def search(_: Advance) -> tuple[TopK, float]:
        return ArraySearch(matrices, labels, where, memory).run(k, recall or 1)

    with torch_defaults():
        (ids, scores, *_), reached = within_device_memory(search, unwatched)
    if tensors := [one for one in matrices.values() if isinstance(one, torch.Tensor)]:
        ids, scores = (torch.from_numpy(array).to(tensors[0].device) for array in (ids, scores))
    return Nearest(ids, scores, reached, len(labels[0]), queries is not None)


def _check_numbers(k: object, recall: float | None) -> None:
    if not (isinstance(k, Integral) and 1 <= int(k) <= MAX_K):
        raise InputError(f"k is {k!r}. It must be a whole number from 1 to {MAX_K:,}.")
    if recall is not None and not 0 < recall <= 1:
        raise InputError(f"recall is {recall}. It must be a share above 0, such as 0.95.")


def _device_for(matrices: list[Any], asked: str | torch.device | None) -> torch.device:
    if len({matrix.shape[1] for matrix in matrices}) > 1:
        widths = [matrix.shape[1] for matrix in matrices]
        raise InputError(
            f"The vectors have {widths[0]:,} dimensions, and the queries {widths[1]:,}."
        )
    homes = [matrix.device for matrix in matrices if is_on_device(matrix)]
    where = torch.device(resolve_devices(str(asked or (homes[0] if homes else "auto")))[0])
    if homes and where.type == "cpu":
        raise InputError(f"device is cpu, and a tensor is on {homes[0]}. Move it with .cpu().")
    return where


def _groups(matrices: dict[str, Any], groups: Any, query_groups: Any) -> list[np.ndarray]:
    rows = [len(matrix) for matrix in matrices.values()]
    if (query_groups is not None) != (groups is not None and len(rows) > 1):
        raise InputError("query_groups is needed with both queries and groups, and only then.")
    if groups is None:
        return [np.arange(rows[0]), *(np.full(count, -1) for count in rows[1:])]
    return numbered_groups(
        *zip((groups, query_groups), ("groups", "query_groups"), rows, strict=False)
    )


@torch_defaults()
def embed(
    texts: Iterable[str],
    model: Any = None,
    *,
    task: Literal["query", "document"] | None = None,
    prefix: str | None = None,
    device: str | torch.device | None = None,
    trust_remote_code: bool = False,
) -> np.ndarray:
    """A float32 row of length 1 for each text, with the precision of float16.

    Args:
        texts: The texts. A warning says if some are longer than the model reads.
        model: A sentence-transformers name or folder, which stays loaded, or a loaded model.
            Default: all-MiniLM-L6-v2, if it reads the texts' script.
        task: Use the model's prompt and route for queries, or for documents.
        prefix: Text to put before each, in place of the model's prompt.
        device: cpu or cuda:N. Default: the first GPU, else cpu. A loaded model stays where it is.
        trust_remote_code: Run the Python code that comes with the model.
    """
    if task not in (None, "query", "document"):
        raise InputError(f"task is {task!r}. It must be 'query', 'document' or None.")
    if isinstance(texts, str):
        raise InputError("texts is one string. Pass a list of them.")
    packed = _packed(listed := list(texts))
    if model is None or isinstance(model, str | os.PathLike):
        where = resolve_devices(str(device or "auto"))[0]
        name = None if model is None else os.fspath(model)
        asked = name, prefix, "auto", where, trust_remote_code, "model"
        encoder = load_encoder(resolve_embedding(*asked, task=task))
    else:
        encoder = Encoder(model.eval(), prefix, task=task)
    check_scripts(listed, encoder.model, model is None, "model")
    return encoder.encode_or_warn([packed]).astype(np.float32)


def _packed(texts: list[str]) -> Ragged:
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Item {number} of texts is {text!r:.40}, not text.")
    try:
        return Ragged.of_strings(texts)
    except UnicodeEncodeError as error:
        raise InputError(f"The text {error.object!a:.40} holds half a character.") from None
