"""Faiss indexes. They are trained and filled on the CPU, and only searched on GPUs."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....storage.arrays import Rows, spans
from ....storage.errors import InputError
from ...compute.faiss_library import faiss_reason, load_faiss
from ..cpu.tiles import unit_vectors
from ..lists import list_count
from ..recall import sample_rows

_GPU_CODE_BYTES = (96, 64, 48, 32, 24, 16, 12, 8, 4, 3, 2, 1)
_MIN_COMPRESSED = 1024
_MAX_EF_SEARCH = 4096
_ADD_VALUES = 1 << 20
GPU_MAX_DEPTH = 2048  # for both nprobe and the results fetched


def default_factory(vectors: int, dimensions: int, on_gpu: bool) -> str:
    """IVF-PQ at about two bits a dimension. A GPU has no fast-scan codes."""
    if vectors < _MIN_COMPRESSED:
        return "Flat"
    if on_gpu:
        fitting = (n for n in _GPU_CODE_BYTES if dimensions % n == 0 and n <= dimensions / 2)
        return f"IVF{list_count(vectors)},PQ{next(fitting, 1)}np"
    return f"IVF{list_count(vectors)},PQ{dimensions // math.gcd(dimensions, 2)}x4fs"


def new_index(
    factory: str,
    dimensions: int,
    vectors: int,
    by_product: bool = True,
    flag: str = "--faiss-factory",
) -> Any:
    """An untrained index, unless Faiss would reject it now or when training."""
    faiss = load_faiss()
    try:
        metric = faiss.METRIC_INNER_PRODUCT if by_product else faiss.METRIC_L2
        index = faiss.index_factory(dimensions, factory, metric)
    except RuntimeError:
        try:  # some kinds know only distances, which rank unit vectors alike
            index = faiss.index_factory(dimensions, factory, faiss.METRIC_L2)
        except RuntimeError as error:
            raise InputError(
                f"Faiss rejects {flag} {factory} for {dimensions} dimensions: {faiss_reason(error)}"
            ) from error
    for transform in _transforms(index):
        if fault := _misfit(transform):
            raise InputError(f"{flag} {factory} does not fit {dimensions} dimensions: {fault}.")
    if vectors < (needed := _points_needed(factory, index)):
        raise InputError(
            f"{flag} {factory} needs at least {needed:,} vectors to train on, and there "
            f"are {vectors:,}. Choose fewer lists or smaller codes, or leave the flag out."
        )
    return index


def _transforms(index: Any) -> Iterator[Any]:
    faiss = load_faiss()
    index = faiss.downcast_index(index)
    if isinstance(index, faiss.IndexPreTransform):
        steps = map(index.chain.at, range(index.chain.size()))
        yield from map(faiss.downcast_VectorTransform, steps)
    for name in ("index", "base_index", "refine_index"):
        if inner := getattr(index, name, None):
            yield from _transforms(inner)


def _misfit(transform: Any) -> str | None:
    """What Faiss finds only when it trains."""
    faiss = load_faiss()
    if isinstance(transform, faiss.OPQMatrix) and (
        not transform.M or transform.d_out % transform.M
    ):
        return f"OPQ's {transform.M} parts do not divide {transform.d_out}"
    if isinstance(transform, faiss.ITQTransform) and transform.d_out > transform.d_in:
        return f"ITQ cannot widen {transform.d_in} to {transform.d_out}"
    if isinstance(transform, faiss.PCAMatrix) and transform.d_out > transform.d_in:
        return f"PCA cannot widen {transform.d_in} to {transform.d_out}"
    return None


def _points_needed(factory: str, index: Any) -> int:
    """One for each centroid of the largest k-means inside."""
    if index.is_trained:
        return 0
    codes = re.findall(r"(?:PQ|RQ|LSQ)\d+(?:x(\d+))?", factory)
    sizes = [2 ** int(bits or 8) for bits in codes]
    sizes += [int(size) for size in re.findall(r"(?:IVF|PCAW?R?)(\d+)", factory)]
    return max(sizes, default=1)


def train_index(factory: str, vectors: Rows, memory: int, seed: int) -> Any:
    index = new_index(factory, vectors.shape[1], len(vectors))
    if index.is_trained:
        return index
    needed = _points_needed(factory, index)
    affordable = memory // (12 * vectors.shape[1])  # training copies the sample twice
    if affordable < needed:
        raise InputError(f"--memory is too small to train {factory} on {needed:,} vectors.")
    rows = sample_rows(len(vectors), min(max(40 * needed, 10_000), affordable), [seed, 0])
    fit_index(index, unit_vectors(vectors[rows]).numpy(), seed)
    return index


def fit_index(index: Any, sample: np.ndarray, seed: int = 0) -> None:
    _quieten_training(index, seed)
    try:
        index.train(sample)
    except RuntimeError as error:
        raise InputError(f"Faiss cannot train the index: {faiss_reason(error)}") from error


def _quieten_training(index: Any, seed: int) -> None:
    """Faiss warns of a small sample once for each sub-quantiser. The recall says more."""
    faiss = load_faiss()
    lists = faiss.try_extract_index_ivf(index)
    inner = index if lists is None else faiss.downcast_index(lists)
    for part in (inner, getattr(inner, "pq", None)):
        if clustering := getattr(part, "cp", None):
            clustering.min_points_per_centroid = 1
            clustering.seed = seed


def holds_ids(index: Any) -> bool:
    """Inverted lists do. Other kinds count from 0, so their shards are merged by adding anew."""
    faiss = load_faiss()
    while isinstance(index, faiss.IndexPreTransform):
        index = faiss.downcast_index(index.index)
    return isinstance(index, faiss.IndexIVF)


def add_vectors(index: Any, vectors: Rows, rows: slice, first_id: int = 0) -> None:
    """`first_id` counts only in an index that stores ids."""
    for block in spans(rows.stop, max(_ADD_VALUES // vectors.shape[1], 1), rows.start):
        batch = torch.tensor(vectors[block]).float().numpy()
        if holds_ids(index) or hasattr(index, "id_map"):
            index.add_with_ids(batch, first_id + np.arange(block.start, block.stop) - rows.start)
        else:
            index.add(batch)


def read_index(path: Path) -> Any:
    faiss = load_faiss()
    try:
        return faiss.read_index(str(path))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"Cannot read the Faiss index {path}: {faiss_reason(error)}") from error


def write_index(index: Any, path: Path) -> None:
    """Through Python's file, so that a full disk is an OSError."""
    faiss = load_faiss()
    with path.open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))


def checked_given_index(path: Path, dimensions: int, vectors: int) -> Any:
    index = read_index(path)
    if index.d != dimensions:
        raise InputError(
            f"--faiss-index {path} has {index.d} dimensions, the vectors {dimensions}."
        )
    if not index.is_trained:
        raise InputError(f"--faiss-index {path} is not trained.")
    if index.ntotal not in (0, vectors):
        raise InputError(
            f"--faiss-index {path} holds {index.ntotal:,} vectors, and there are {vectors:,} to "
            "search. Give an index of exactly these, in order, or a trained empty one."
        )
    return index


def max_probes(index: Any) -> int:
    """The most that `set_probes` can usefully be given: 0 if the index has no such setting."""
    faiss = load_faiss()
    if (lists := faiss.try_extract_index_ivf(index)) is not None:
        return lists.nlist
    try:
        faiss.ParameterSpace().set_index_parameter(index, "efSearch", 16)
    except RuntimeError:
        return 0
    return _MAX_EF_SEARCH


def set_probes(index: Any, probes: int, on_gpu: bool = False) -> None:
    """Set nprobe, or a graph's efSearch, inside any wrappers and shards.

    Setting the attribute on a wrapper succeeds and changes nothing.
    """
    faiss = load_faiss()
    space = faiss.GpuParameterSpace() if on_gpu else faiss.ParameterSpace()
    try:
        space.set_index_parameter(index, "nprobe", probes)
    except RuntimeError:
        space.set_index_parameter(index, "efSearch", probes)
        return
    with suppress(RuntimeError):  # only lists that are found through a graph have this
        space.set_index_parameter(index, "quantizer_efSearch", max(2 * probes, 64))


def require_gpu_form(index: Any, gpus: Sequence[int]) -> None:
    """Faiss makes its checks when it copies an index, trained or not.

    Asked of one GPU: on several, it aborts the process for some kinds and quietly leaves others
    on the CPU.
    """
    if gpus:
        faiss = load_faiss()
        empty = faiss.clone_index(index) if index.ntotal else index
        empty.reset()
        _copy(empty, gpus[:1])


def spread_over_gpus(index: Any, gpus: Sequence[int]) -> Any:
    if len(gpus) > 1:
        require_gpu_form(index, gpus)
    return _copy(index, gpus)


def _copy(index: Any, gpus: Sequence[int]) -> Any:
    faiss = load_faiss()
    options = faiss.GpuMultipleClonerOptions()
    options.shard = True
    options.use_cuvs = False  # its limits differ from those that are checked here
    options.useFloat16 = True
    try:
        return faiss.index_cpu_to_gpu_multiple_py(list(map(_resources, gpus)), index, options, gpus)
    except RuntimeError as error:
        raise InputError(
            f"Faiss cannot put this index on a GPU: {faiss_reason(error)} "
            "Choose another kind, or --devices cpu."
        ) from error


@cache
def _resources(gpu: int) -> Any:
    """Shared by all indexes on that GPU, since each set reserves up to 1.5 GB of it."""
    return load_faiss().StandardGpuResources()
